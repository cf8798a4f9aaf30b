import { TILE_SIZE } from "./ray-caster.ts";

const CHROMA_BLOCKS_PER_TILE = TILE_SIZE / 2;

/** Writes BT.601 Y, Cb and Cr to `output` at `offset`, without bias: black is 0, so contributions are additive. */
export function toYuv(red: number, green: number, blue: number, output: Float64Array, offset = 0): void {
  output[offset] = 0.257 * red + 0.504 * green + 0.098 * blue;
  output[offset + 1] = 0.439 * blue - 0.148 * red - 0.291 * green;
  output[offset + 2] = 0.439 * red - 0.368 * green - 0.071 * blue;
}

/** A limited-range I420 frame: one luma sample per pixel, and one chroma pair per 2×2 block. */
export class I420Frame {
  readonly bytes: Uint8Array;
  /** Cb and Cr accumulators for each 2×2 block of the current tile. */
  readonly #chroma = new Float64Array(2 * CHROMA_BLOCKS_PER_TILE * CHROMA_BLOCKS_PER_TILE);
  readonly #width: number;
  readonly #pixelCount: number;

  constructor(width: number, height: number) {
    this.#width = width;
    this.#pixelCount = width * height;
    this.bytes = new Uint8Array(1.5 * width * height);
  }

  setLuma(pixel: number, luma: number): void {
    this.bytes[pixel] = 16.5 + luma;
  }

  /** Accumulates chroma over the square at (x, y) of the current tile. `size` is 1 or a multiple of 2. */
  addChroma(x: number, y: number, size: number, cb: number, cr: number): void {
    const weight = size === 1 ? 0.25 : 1;
    for (let dy = 0; dy < size; dy += 2)
      for (let dx = 0; dx < size; dx += 2) {
        const offset = 2 * (((y + dy) >> 1) * CHROMA_BLOCKS_PER_TILE + ((x + dx) >> 1));
        this.#chroma[offset]! += weight * cb;
        this.#chroma[offset + 1]! += weight * cr;
      }
  }

  /** Writes the accumulated chroma to the frame, and resets the accumulators. */
  flushTileChroma(left: number, top: number): void {
    const chroma = this.#chroma;
    for (let row = 0, sourceOffset = 0; row < CHROMA_BLOCKS_PER_TILE; row++) {
      const start = this.#pixelCount + ((top >> 1) + row) * (this.#width >> 1) + (left >> 1);
      for (let offset = start; offset < start + CHROMA_BLOCKS_PER_TILE; offset++, sourceOffset += 2) {
        this.bytes[offset] = 128.5 + chroma[sourceOffset]!;
        this.bytes[offset + (this.#pixelCount >> 2)] = 128.5 + chroma[sourceOffset + 1]!;
        chroma[sourceOffset] = chroma[sourceOffset + 1] = 0;
      }
    }
  }
}
