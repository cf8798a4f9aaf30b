import { computeSha256 } from "../../../base/hash.ts";

/** In bytes of `extractLetters` output: about 11 English words. */
export const BLOCK_LENGTH = 48;

/** Small enough for the processor's cache. */
const SLICE_BYTES = 1 << 16;
const BACKSLASH = 0x5c;
const UNICODE_ESCAPE = /^u[0-9a-f]{4}$/i;

/** Maps ASCII letters to lowercase, non-ASCII bytes to themselves, and every other byte to 0. */
const LETTER_TABLE = Uint8Array.from({ length: 256 }, (_, byte) =>
  byte >= 0x80 ? byte : /[a-z]/i.test(String.fromCharCode(byte)) ? byte | 0x20 : 0,
);

/** The addends of a gear hash, which depends on the last 32 bytes only. */
const GEAR_TABLE = Int32Array.from({ length: 256 }, (_, byte) =>
  Number.parseInt(computeSha256(`${byte}`).slice(0, 8), 16),
);

/**
 * Writes the letters of `bytes` to `letters` from index `start`, and returns the end index. They are the same after
 * rewrapping, a change of case, escaping as a string literal, or widening ASCII to 16 or 32 bits.
 */
function extractLetters(bytes: Buffer, letters: Buffer, start: number): number {
  let length = start;
  for (let offset = 0; offset < bytes.length; offset++) {
    const byte = bytes[offset]!;
    if (byte !== BACKSLASH) {
      const letter = LETTER_TABLE[byte]!;
      letters[length] = letter;
      // Adds 1 unless `letter` is 0. A branch would be mispredicted on binary data.
      length += (letter + 255) >> 8;
    } else if (bytes[++offset] === 0x75 && UNICODE_ESCAPE.test(bytes.toString("latin1", offset, offset + 5))) {
      const codeUnit = Number.parseInt(bytes.toString("latin1", offset + 1, offset + 5), 16);
      if (LETTER_TABLE[codeUnit] !== 0)
        length += letters.write(String.fromCharCode(LETTER_TABLE[codeUnit] ?? codeUnit), length);
      offset += 4;
    }
  }
  return length;
}

/** Selects up to three bits of a filter word. */
function computeFilterMask(hash: number): number {
  const mixedHash = Math.imul(hash, 0x9e3779b1);
  return (1 << (mixedHash >>> 27)) | (1 << (mixedHash >>> 22)) | (1 << (mixedHash >>> 17));
}

/** The consecutive blocks of some documents' letters, which a scan finds at any offset. */
export class BlockIndex {
  /** Each document's distinct blocks, as Latin-1 strings. */
  readonly documentBlocks: string[][];
  private readonly blocks: Set<string>;
  /** A Bloom filter of block hashes, which avoids a lookup in `blocks` at almost every offset. */
  private readonly filter: Int32Array;
  private readonly filterShift: number;
  private readonly sliceLetters = Buffer.alloc(SLICE_BYTES + BLOCK_LENGTH);

  constructor(texts: string[]) {
    this.documentBlocks = texts.map((text) => {
      const buffer = Buffer.alloc(Buffer.byteLength(text));
      const letters = buffer.toString("latin1", 0, extractLetters(Buffer.from(text), buffer, 0));
      return [...new Set(letters.match(new RegExp(`.{${BLOCK_LENGTH}}`, "gs")))];
    });
    this.blocks = new Set(this.documentBlocks.flat());
    const hashBitCount = Math.ceil(Math.log2(this.blocks.size + 256));
    this.filter = new Int32Array(2 ** hashBitCount);
    this.filterShift = 32 - hashBitCount;
    for (const block of this.blocks) {
      const hash = Buffer.from(block, "latin1").reduce((value, byte) => ((value << 1) + GEAR_TABLE[byte]!) | 0, 0);
      this.filter[hash >>> this.filterShift]! |= computeFilterMask(hash);
    }
  }

  /** Returns a function that takes the consecutive chunks of one stream, and adds the blocks in them to `matches`. */
  createScanner(matches: Set<string>): (chunk: Buffer) => void {
    const { sliceLetters } = this;
    let tail = Buffer.alloc(0);
    return (chunk) => {
      for (let offset = 0; offset < chunk.length; offset += SLICE_BYTES) {
        const slice = chunk.subarray(offset, offset + SLICE_BYTES);
        const letters = sliceLetters.subarray(0, extractLetters(slice, sliceLetters, tail.copy(sliceLetters)));
        this.findBlocks(letters, matches);
        tail = Buffer.from(letters.subarray(1 - BLOCK_LENGTH));
      }
    };
  }

  private findBlocks(letters: Buffer, matches: Set<string>): void {
    const { filter, filterShift, blocks } = this;
    for (let offset = 0, hash = 0; offset < letters.length; offset++) {
      hash = ((hash << 1) + GEAR_TABLE[letters[offset]!]!) | 0;
      if ((computeFilterMask(hash) & ~filter[hash >>> filterShift]!) !== 0) continue;
      const candidate = letters.toString("latin1", Math.max(0, offset + 1 - BLOCK_LENGTH), offset + 1);
      if (blocks.has(candidate)) matches.add(candidate);
    }
  }
}
