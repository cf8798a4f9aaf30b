import { hash } from "node:crypto";

/** The sfc32 PRNG. Streams are independent per `streamName`, so a level's extra draws do not shift other values. */
export class Random {
  readonly #state: Uint32Array;

  constructor(seed: number, streamName: string) {
    const digest = hash("sha256", `tabletop|${streamName}|${seed}`, "buffer");
    this.#state = Uint32Array.from([0, 4, 8, 12], (offset) => digest.readUInt32BE(offset));
  }

  /** Uniform in [0, 1). */
  nextFloat(): number {
    const state = this.#state;
    const b = state[1]!;
    const c = state[2]!;
    const output = (state[0]! + b + state[3]!++) >>> 0;
    state[0] = b ^ (b >>> 9);
    state[1] = c + (c << 3);
    state[2] = ((c << 21) | (c >>> 11)) + output;
    return output / 0x1_0000_0000;
  }

  nextUniform(min: number, max: number): number {
    return min + (max - min) * this.nextFloat();
  }

  /** Uniform in [-`limit`, `limit`). */
  nextSymmetric(limit: number): number {
    return this.nextUniform(-limit, limit);
  }

  nextInt(count: number): number {
    return Math.floor(this.nextFloat() * count);
  }

  nextSign(): number {
    return this.nextInt(2) * 2 - 1;
  }

  shuffle<Item>(items: readonly Item[]): Item[] {
    const remaining = [...items];
    return items.map(() => remaining.splice(this.nextInt(remaining.length), 1)[0]!);
  }
}
