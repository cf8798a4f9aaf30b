// Both add in iteration order, since published scores are compared bit for bit.

export function sum(values: Iterable<number>): number {
  return sumBy(values, (value) => value);
}

export function sumBy<Item>(items: Iterable<Item>, getValue: (item: Item) => number): number {
  let total = 0;
  for (const item of items) total += getValue(item);
  return total;
}
