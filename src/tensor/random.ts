/** A seeded generator (SplitMix32) whose sequence is identical on every device and in every thread. */
export class Random {
  /** Save and restore this to resume a sequence. */
  state: number;

  constructor(seed: number) {
    this.state = mixBits(seed);
  }

  /** Uniform in [0, 1). */
  next(): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    return (mixBits(this.state) >>> 0) / 2 ** 32;
  }

  /** A uniform integer in [0, limit). */
  nextInt(limit: number): number {
    return Math.floor(this.next() * limit);
  }

  normal(): number {
    return Math.sqrt(-2 * Math.log(1 - this.next())) * Math.cos(2 * Math.PI * this.next());
  }

  /** Shuffles in place. */
  shuffle<Items extends { length: number; [index: number]: unknown }>(items: Items): Items {
    for (let index = items.length - 1; index > 0; index--) {
      const swapIndex = this.nextInt(index + 1);
      [items[index], items[swapIndex]] = [items[swapIndex], items[index]];
    }
    return items;
  }
}

function mixBits(value: number): number {
  let mixed = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
  return mixed ^ (mixed >>> 15);
}
