// Separate from src/base/sum.ts, because an entry contains only files from src/lm and src/tensor.

export function sum(values: ArrayLike<number>): number {
  let total = 0;
  for (let index = 0; index < values.length; index++) total += values[index]!;
  return total;
}

export function sumBy<Item>(items: readonly Item[], getValue: (item: Item) => number): number {
  return sum(items.map(getValue));
}
