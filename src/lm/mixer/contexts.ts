// A context is a hash of features of the preceding text, and the tables count the successor bytes of each context. It
// is passed as two 32-bit keys, because one alone would collide too often over a corpus.
//
// Contexts form backoff chains, in which each context refines its predecessor. The two arrays below give the chain
// lengths in the order of the `addContext` calls. Each array must sum to a multiple of 4, the SIMD width.

import { type History, hashPair } from "./history.ts";
import { type ContextTable, UNUSED } from "./model/table.ts";

export const CORPUS_CHAINS = [6, 3, 4, 3, 2, 1, 1, 1, 1, 1, 1];
export const DOCUMENT_CHAINS = [7, 3, 2, 2, 1, 1];

export function selectCorpusContexts(table: ContextTable, history: History): void {
  const { bytes0, bytes1, bytes2, bytes3, word, word1, word2, word3, gap, wordClass1, genre } = history;
  const wordOrGap = word || gap;
  const wordAndGap = hashPair(word, gap);
  const wordAndGapInGenre = hashPair(wordAndGap, genre);
  const twoWords = hashPair(hashPair(word1, history.gap1), word2);
  const twoWordClasses = hashPair(wordClass1, history.wordClass2);

  // Byte contexts of order 2, 3, 4, 6, 10 and 16.
  table.addContext(bytes0 & 0xffff, 0);
  table.addContext(bytes0 & 0xffffff, 0);
  table.addContext(bytes0, 0);
  table.addContext(bytes0, bytes1 & 0xffff);
  table.addContext(hashPair(bytes0, bytes2 & 0xffff), bytes1);
  table.addContext(hashPair(bytes0, bytes2), hashPair(bytes1, bytes3));
  // Byte contexts of order 1, 3 and 5, conditioned on the genre.
  table.addContext(bytes0 & 0xff, genre);
  table.addContext(bytes0 & 0xffffff, genre);
  table.addContext(bytes0, hashPair(bytes1 & 0xff, genre));
  // The current word prefix with 0 to 3 preceding words.
  table.addContext(wordOrGap, 0);
  table.addContext(wordOrGap, word1);
  table.addContext(wordAndGap, twoWords);
  table.addContext(wordAndGap, hashPair(twoWords, word3));
  // The current word prefix with 0 to 2 preceding words, conditioned on the genre.
  table.addContext(wordAndGapInGenre, 0);
  table.addContext(wordAndGapInGenre, word1);
  table.addContext(wordAndGapInGenre, twoWords);

  // The remaining contexts predict the start of a word. From `wordLength` 2 on, they gain too little for their memory.
  const isWordStart = history.wordLength < 2;
  const wordStart = isWordStart ? wordAndGap : UNUSED;
  const wordStartInGenre = isWordStart ? wordAndGapInGenre : UNUSED;
  table.addContext(wordStartInGenre, twoWordClasses);
  table.addContext(wordStartInGenre, hashPair(twoWordClasses, history.wordClass3));

  table.addContext(isWordStart ? wordOrGap : UNUSED, word2);
  table.addContext(wordStart, history.suffix);
  table.addContext(wordStart, hashPair(word1, word3));
  table.addContext(wordStart, hashPair(wordClass1, word2));
  table.addContext(
    wordStartInGenre,
    hashPair(
      hashPair(history.firstWord, history.delimiterFlags),
      history.sentenceWordCount < 2 ? history.firstWord1 : 0,
    ),
  );
  table.addContext(wordStart, hashPair(history.linePrefix, history.column < 8 ? history.linePrefix1 : word1));
  table.prefetchSlots();
}

export function selectDocumentContexts(table: ContextTable, history: History): void {
  const { bytes0, bytes1, word1, word2, linePrefix, position } = history;
  const wordOrGap = history.word || history.gap;
  const wordBigram = hashPair(wordOrGap, word1);

  // Byte contexts of order 0, 1, 2, 3, 5, 8 and 16.
  table.addContext(0, 0);
  table.addContext(bytes0 & 0xff, 0);
  table.addContext(bytes0 & 0xffff, 0);
  table.addContext(bytes0 & 0xffffff, 0);
  table.addContext(bytes0, bytes1 & 0xff);
  table.addContext(bytes0, bytes1);
  table.addContext(hashPair(bytes0, history.bytes2), hashPair(bytes1, history.bytes3));
  // The current word prefix with 0 to 2 preceding words.
  table.addContext(wordOrGap, 0);
  table.addContext(wordBigram, 0);
  table.addContext(wordBigram, word2);
  // Recency: two 512-byte windows offset by 256 bytes, so one of them always covers at least the last 256 bytes.
  table.addContext(wordOrGap, position >> 9);
  table.addContext(wordBigram, position >> 9);
  table.addContext(wordOrGap, (position + 256) >> 9);
  table.addContext(wordBigram, (position + 256) >> 9);

  table.addContext(wordOrGap, word2);
  // In a transcript, predicts the next speaker label and then that speaker's words.
  table.addContext(
    wordOrGap,
    hashPair(linePrefix, history.column < 4 ? hashPair(history.linePrefix1, history.linePrefix2) : history.gap),
  );
  table.prefetchSlots();
}

/** Embedding table size (a power of two) of each categorical input feature. A feature's low bits select its row. */
export const FEATURE_ROW_COUNTS = [256, 256, 256, 256, 256, 256, 4096, 4096, 2048];

export function writeFeatures(features: Int32Array, history: History): void {
  const genreOffset = 32 * history.genre;
  features[0] = history.bytes0;
  features[1] = history.bytes0 >> 8;
  features[2] = history.gap;
  features[3] = genreOffset + 2 * Math.min(history.wordLength, 15) + (history.delimiterFlags & 1);
  features[4] = genreOffset + Math.min(history.sentenceWordCount, 31);
  features[5] = genreOffset + Math.min(history.column >> 2, 31);
  features[6] = history.word;
  features[7] = history.word1;
  features[8] = history.word2;
}
