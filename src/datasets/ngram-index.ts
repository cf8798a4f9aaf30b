import { sumBy } from "../base/sum.ts";

/** Two texts overlap when they share this many consecutive words, ignoring case and whitespace. */
export const NGRAM_LENGTH = 13;

const MULTIPLIER = 0x9e3779b1 | 0;
const FNV_OFFSET_BASIS = 0x811c9dc5 | 0;

const [LETTER, SPACE, WORD_END] = [0, 1, 2];

let characterKinds: Uint8Array | undefined;

function classifyCharacters(): Uint8Array {
  const unspacedScripts = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
  return new Uint8Array(1 << 16).map((_, code) => {
    const character = String.fromCharCode(code);
    if (/\s/.test(character)) return SPACE;
    // In scripts without spaces, one code unit in three ends a word, so tokenisation is independent of the offset.
    return code % 3 === 0 && unspacedScripts.test(character) ? WORD_END : LETTER;
  });
}

/** Returns the 32-bit FNV-1a hash of each word of `text`. */
export function hashWords(text: string): Int32Array {
  characterKinds ??= classifyCharacters();
  const kinds = characterKinds;
  const normalisedText = text.toLowerCase().normalize();
  const words = new Int32Array(normalisedText.length + 1);
  let wordCount = 0;
  let wordHash = FNV_OFFSET_BASIS;
  for (let index = 0; index < normalisedText.length; index++) {
    const code = normalisedText.charCodeAt(index);
    const kind = kinds[code];
    if (kind !== SPACE) wordHash = Math.imul(wordHash ^ code, 0x01000193);
    if (kind === LETTER || wordHash === FNV_OFFSET_BASIS) continue;
    words[wordCount++] = wordHash;
    wordHash = FNV_OFFSET_BASIS;
  }
  if (wordHash !== FNV_OFFSET_BASIS) words[wordCount++] = wordHash;
  return words.slice(0, wordCount);
}

/** A rolling hash: element `index` of the result covers `words[index]` to `words[index + length - 1]`. */
function hashNgrams(words: Int32Array, length: number): Int32Array {
  const hashes = new Int32Array(Math.max(words.length - length + 1, 0));
  let outgoingMultiplier = 1;
  for (let step = 1; step < length; step++) outgoingMultiplier = Math.imul(outgoingMultiplier, MULTIPLIER);
  let hash = 0;
  for (let index = 0; index < words.length; index++) {
    hash = Math.imul((hash + words[index]!) | 0, MULTIPLIER);
    if (index < length - 1) continue;
    hashes[index - length + 1] = hash;
    hash = (hash - Math.imul(Math.imul(words[index - length + 1]!, outgoingMultiplier), MULTIPLIER)) | 0;
  }
  return hashes;
}

/** Indexes the word n-grams of `documents`, so that a stream of other text can be scanned for matches. */
export class NgramIndex {
  /** Per document, the number of distinct n-grams, and how many of them `scan` has matched. */
  readonly ngramCounts: Int32Array;
  readonly matchCounts: Int32Array;

  readonly #documents: Int32Array[];
  /** A document with fewer than `NGRAM_LENGTH` words is indexed as a single shorter n-gram. */
  readonly #ngramLengths = new Set<number>();
  readonly #shift: number;
  /** Per slot, a bitset indexed by the next five bits of each stored hash. It rejects most lookups. */
  readonly #filterBits: Int32Array;
  /** Chained hash table. Entry 0 ends a chain. */
  readonly #heads: Int32Array;
  readonly #next: Int32Array;
  readonly #documentIndices: Int32Array;
  readonly #startIndices: Int32Array;

  constructor(documents: Int32Array[]) {
    const maxEntryCount = 1 + sumBy(documents, (words) => words.length);
    const slotBitCount = Math.min(Math.max(Math.ceil(Math.log2(maxEntryCount)), 8), 27);
    this.#documents = documents;
    this.#shift = 32 - slotBitCount;
    this.#filterBits = new Int32Array(1 << slotBitCount);
    this.#heads = new Int32Array(1 << slotBitCount);
    this.#next = new Int32Array(maxEntryCount);
    this.#documentIndices = new Int32Array(maxEntryCount);
    this.#startIndices = new Int32Array(maxEntryCount);
    this.ngramCounts = new Int32Array(documents.length);
    this.matchCounts = new Int32Array(documents.length);

    let entryCount = 0;
    documents.forEach((words, documentIndex) => {
      const length = Math.min(words.length, NGRAM_LENGTH);
      if (!length) return;
      this.#ngramLengths.add(length);
      hashNgrams(words, length).forEach((hash, start) => {
        const slot = hash >>> this.#shift;
        // The current document's entries are at the head of each chain, so duplicates are found early and skipped.
        for (
          let entry = this.#heads[slot]!;
          entry && this.#documentIndices[entry] === documentIndex;
          entry = this.#next[entry]!
        )
          if (this.#isMatch(entry, words, start, length)) return;
        entryCount++;
        this.#next[entryCount] = this.#heads[slot]!;
        this.#documentIndices[entryCount] = documentIndex;
        this.#startIndices[entryCount] = start;
        this.#heads[slot] = entryCount;
        this.#filterBits[slot]! |= 1 << (hash >>> (this.#shift - 5));
        this.ngramCounts[documentIndex]!++;
      });
    });
  }

  /** Adds the n-grams found in `words` to `matchCounts`, ignoring those of `excludedDocumentIndex`. */
  scan(words: Int32Array, excludedDocumentIndex = -1): void {
    const [filterBits, shift] = [this.#filterBits, this.#shift];
    for (const length of this.#ngramLengths) {
      const hashes = hashNgrams(words, length);
      for (let start = 0; start < hashes.length; start++) {
        const hash = hashes[start]!;
        if (filterBits[hash >>> shift]! & (1 << (hash >>> (shift - 5))))
          this.#consumeMatches(hash >>> shift, words, start, length, excludedDocumentIndex);
      }
    }
  }

  /** Unlinks each matched entry, so that it counts once and repeated text adds no lookups. */
  #consumeMatches(slot: number, words: Int32Array, start: number, length: number, excludedDocumentIndex: number): void {
    let previous = 0;
    for (let entry = this.#heads[slot]!; entry; entry = this.#next[entry]!) {
      if (this.#documentIndices[entry] === excludedDocumentIndex || !this.#isMatch(entry, words, start, length)) {
        previous = entry;
        continue;
      }
      this.matchCounts[this.#documentIndices[entry]!]!++;
      if (previous) this.#next[previous] = this.#next[entry]!;
      else this.#heads[slot] = this.#next[entry]!;
    }
  }

  #isMatch(entry: number, words: Int32Array, start: number, length: number): boolean {
    const document = this.#documents[this.#documentIndices[entry]!]!;
    if (Math.min(document.length, NGRAM_LENGTH) !== length) return false;
    const entryStart = this.#startIndices[entry]!;
    for (let index = 0; index < length; index++)
      if (document[entryStart + index] !== words[start + index]) return false;
    return true;
  }
}
