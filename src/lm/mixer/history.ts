import { GENRE_COUNT, getBigramOffset } from "./model/genres.ts";

export function hashPair(a: number, b: number): number {
  const mixed = Math.imul(a ^ (a >>> 15), 0x2c1b3c6d) + Math.imul(b + 1, 0x297a2d39);
  return mixed ^ (mixed >>> 14);
}

const NEWLINE = 10;
const APOSTROPHE = 39;
/** The UTF-8 lead byte of curly quotes and dashes, which are three-byte sequences. */
const PUNCTUATION_LEAD_BYTE = 0xe2;
const [OPENING_QUOTE, CLOSING_QUOTE] = [0xe2809c, 0xe2809d];
/** Two-byte suffixes that indicate a part of speech. */
const PART_OF_SPEECH_SUFFIXES = ["ng", "ed", "ly", "er", "on", "'t"].map((text) => Buffer.from(text).readUint16BE());
const [PROPER_NOUN, PLURAL, OTHER_WORD] = [1, 2, 3];

const isUpper = (byte: number) => byte >= 65 && byte <= 90;
const isAsciiWord = (byte: number) => (byte >= 97 && byte <= 122) || isUpper(byte) || (byte >= 48 && byte <= 57);

/** The features of the preceding text that contexts use. Words (case-folded) and gaps (separators) are hashes. */
export class History {
  position = 0;
  /** The last 16 bytes, packed four per integer, with the most recent in the low byte of `bytes0`. */
  bytes0 = NEWLINE;
  bytes1 = 0;
  bytes2 = 0;
  bytes3 = 0;
  /** The current word prefix (0 between words), then the three previous words, most recent first. */
  word = 0;
  word1 = 0;
  word2 = 0;
  word3 = 0;
  wordLength = 0;
  isCapitalized = false;
  /** The non-word bytes after `word1`, and those after `word2`. */
  gap = hashPair(0, NEWLINE);
  gap1 = 0;
  /** The last two bytes of `word1`. */
  suffix = 0;
  /** Classes of the last three words: a short word is its own class, and `classifyWord` groups the longer ones. */
  wordClass1 = 0;
  wordClass2 = 0;
  wordClass3 = 0;
  /** The first word of this sentence, and that of the previous sentence hashed with its terminal punctuation. */
  firstWord = 0;
  firstWord1 = 0;
  sentenceWordCount = 0;
  /** The first four bytes of this line and of the previous two, which identify the speaker in a transcript. */
  linePrefix = 0;
  linePrefix1 = 0;
  linePrefix2 = 0;
  column = 0;
  /** Bit flags: 1 inside quotation marks, 2 inside brackets. */
  delimiterFlags = 0;
  /** The index of the corpus file under which the text is most probable. */
  genre = 0;
  private readonly genreScores = new Int32Array(GENRE_COUNT);
  private readonly genreCosts: Int32Array;

  constructor(genreCosts: Int32Array) {
    this.genreCosts = genreCosts;
  }

  copy(): History {
    return Object.assign(new History(this.genreCosts), this, { genreScores: this.genreScores.slice() });
  }

  push(byte: number): void {
    const previousBytes = this.bytes0;
    this.position++;
    this.classifyGenre(previousBytes & 0xff, byte);
    this.bytes3 = (this.bytes3 << 8) | (this.bytes2 >>> 24);
    this.bytes2 = (this.bytes2 << 8) | (this.bytes1 >>> 24);
    this.bytes1 = (this.bytes1 << 8) | (previousBytes >>> 24);
    this.bytes0 = (previousBytes << 8) | byte;

    const isPunctuation =
      byte === PUNCTUATION_LEAD_BYTE ||
      (previousBytes & 0xff) === PUNCTUATION_LEAD_BYTE ||
      ((previousBytes >> 8) & 0xff) === PUNCTUATION_LEAD_BYTE;
    if (isAsciiWord(byte) || (byte >= 128 && !isPunctuation) || (byte === APOSTROPHE && this.wordLength)) {
      if (this.wordLength++ === 0) this.isCapitalized = isUpper(byte);
      this.word = hashPair(this.word, isUpper(byte) ? byte + 32 : byte);
    } else {
      if (this.wordLength) this.endWord(previousBytes & 0xffff);
      this.gap = hashPair(this.gap, byte);
      this.updatePunctuationState(byte);
    }

    if (this.column++ < 4) this.linePrefix = (this.linePrefix << 8) | byte;
    if (byte !== NEWLINE) return;
    this.linePrefix2 = this.linePrefix1;
    this.linePrefix1 = this.linePrefix;
    this.linePrefix = this.column = this.delimiterFlags = 0;
  }

  private endWord(suffix: number): void {
    this.suffix = suffix;
    this.wordClass3 = this.wordClass2;
    this.wordClass2 = this.wordClass1;
    this.wordClass1 = this.classifyWord();
    if (this.sentenceWordCount++ === 0) this.firstWord = this.word;
    this.word3 = this.word2;
    this.word2 = this.word1;
    this.word1 = this.word;
    this.gap1 = this.gap;
    this.word = this.wordLength = this.gap = 0;
  }

  private classifyWord(): number {
    if (this.wordLength > 3 && this.isCapitalized && this.sentenceWordCount > 0) return PROPER_NOUN;
    if (this.wordLength <= 4) return this.word;
    if (String.fromCharCode(this.suffix & 0xff) === "s") return PLURAL;
    return PART_OF_SPEECH_SUFFIXES.includes(this.suffix) ? this.suffix : OTHER_WORD;
  }

  private updatePunctuationState(byte: number): void {
    const asciiCharacter = String.fromCharCode(byte);
    if (asciiCharacter === " ") return;
    const utf8Sequence = this.bytes0 & 0xffffff;
    if (".?!".includes(asciiCharacter) && this.firstWord) this.firstWord1 = hashPair(this.firstWord, byte);
    if (".?!\t\n".includes(asciiCharacter)) this.firstWord = this.sentenceWordCount = 0;
    else if (asciiCharacter === '"') this.delimiterFlags ^= 1;
    else if (utf8Sequence === OPENING_QUOTE) this.delimiterFlags |= 1;
    else if (utf8Sequence === CLOSING_QUOTE) this.delimiterFlags &= ~1;
    else if (asciiCharacter === "(" || asciiCharacter === "[") this.delimiterFlags |= 2;
    else if (asciiCharacter === ")" || asciiCharacter === "]") this.delimiterFlags &= ~2;
  }

  /** Naive Bayes over byte bigrams, with exponential decay (time constant 2,048 bytes). */
  private classifyGenre(previous: number, byte: number): void {
    const { genreScores: scores, genreCosts } = this;
    const row = getBigramOffset(previous, byte);
    let bestGenre = 0;
    for (let genre = 0; genre < GENRE_COUNT; genre++) {
      scores[genre]! += genreCosts[row + genre]! - (scores[genre]! >> 11);
      if (scores[genre]! < scores[bestGenre]!) bestGenre = genre;
    }
    this.genre = bestGenre;
  }
}
