// A byte n-gram model with Witten-Bell smoothing: each context's counts are interpolated with the distribution of the
// next shorter context, whose weight grows with the context's number of distinct successors.

/** The maximum context length, in bytes. */
const ORDER = 5;

// The n-grams form a trie, stored as a hash table with one row of four fields per n-gram.
const KEY = 0; // 256 * (row of the n-gram without its last byte) + last byte
const COUNT = 1; // occurrences of the n-gram
const SUCCESSOR_COUNT = 2; // occurrences that were followed by a byte
const DISTINCT_SUCCESSOR_COUNT = 3; // distinct bytes that followed it
const FIELD_COUNT = 4;

/** The row of the empty context. Row 0 is never used, so that 0 means "not found". */
const ROOT = 1;
const NEWLINE = 10;

export class NgramModel {
  readonly table: Uint32Array;
  private readonly rowCount: number;
  private usedRowCount = 0;

  constructor(table: Uint32Array) {
    this.table = table;
    this.rowCount = table.length / FIELD_COUNT;
  }

  static createForCorpusSize(corpusBytes: number): NgramModel {
    const rowCount = Math.min(corpusBytes + 2 ** 18, 2 ** 23);
    return new NgramModel(new Uint32Array(rowCount * FIELD_COUNT));
  }

  countNgrams(document: Uint8Array): void {
    const contexts = this.getInitialContexts();
    for (const byte of document) {
      for (let order = ORDER; order >= 0; order--) {
        const context = contexts[order]!;
        const row = context && (this.findChild(context, byte) || this.addChild(context, byte));
        if (order < ORDER) contexts[order + 1] = row;
        if (!row) continue;
        this.table[row * FIELD_COUNT + COUNT]!++;
        this.table[context * FIELD_COUNT + SUCCESSOR_COUNT]!++;
      }
    }
  }

  /** The rows of the contexts of length 0 to ORDER at the start of a document, treated as following a newline. */
  getInitialContexts(): Uint32Array {
    const contexts = new Uint32Array(ORDER + 1);
    contexts[0] = ROOT;
    this.advance(contexts, NEWLINE);
    return contexts;
  }

  advance(contexts: Uint32Array, byte: number): void {
    for (let order = ORDER; order > 0; order--)
      contexts[order] = contexts[order - 1]! && this.findChild(contexts[order - 1]!, byte);
  }

  /** Sums to 1 over the 256 bytes, because each step is a convex combination of distributions. */
  probability(contexts: Uint32Array, byte: number): number {
    let probability = 1 / 256;
    for (const context of contexts) {
      const successorCount = this.table[context * FIELD_COUNT + SUCCESSOR_COUNT]!;
      if (successorCount === 0) break;
      const distinctSuccessorCount = this.table[context * FIELD_COUNT + DISTINCT_SUCCESSOR_COUNT]!;
      const count = this.table[this.findChild(context, byte) * FIELD_COUNT + COUNT]!;
      probability = (count + distinctSuccessorCount * probability) / (successorCount + distinctSuccessorCount);
    }
    return probability;
  }

  private findChild(context: number, byte: number): number {
    const row = this.findRow(context * 256 + byte);
    return this.table[row * FIELD_COUNT + KEY] ? row : 0;
  }

  /** Returns 0 without inserting once the load factor exceeds 0.8, where linear probing becomes slow. */
  private addChild(context: number, byte: number): number {
    if (this.usedRowCount > this.rowCount * 0.8) return 0;
    const row = this.findRow(context * 256 + byte);
    this.table[row * FIELD_COUNT + KEY] = context * 256 + byte;
    this.table[context * FIELD_COUNT + DISTINCT_SUCCESSOR_COUNT]!++;
    this.usedRowCount++;
    return row;
  }

  /** The row that contains `key`, or the empty row in which to insert it. */
  private findRow(key: number): number {
    let row = Math.floor(((Math.imul(key, 0x9e3779b1) >>> 0) / 2 ** 32) * this.rowCount);
    for (; ; row = (row + 1) % this.rowCount) {
      const storedKey = this.table[row * FIELD_COUNT + KEY];
      if (row > ROOT && (storedKey === key || storedKey === 0)) return row;
    }
  }
}
