import type { Document } from "../../corpus.ts";
import { createByteTokenStrings, trainMerges } from "../../transformer/bpe.ts";

/** Matches a short label before a tab, a word, one or two digits, punctuation with any newline, or whitespace. */
const PRETOKENIZER_PATTERN =
  /^\S{1,7}\t| ?\p{L}{1,24}(?:['’]\p{L}{1,2}(?!\p{L}))?| ?\p{N}{1,2}| ?[^\s\p{L}\p{N}]{1,8}\n?|\s/gmu;

/** Returns at most `maxSize` token strings: the 256 bytes, then each BPE merge preceded by its missing prefixes. */
export function trainVocabulary(documents: readonly Document[], maxSize: number): string[] {
  const tokenStrings = new Set(createByteTokenStrings());
  for (const { tokenString } of trainMerges(documents, PRETOKENIZER_PATTERN)) {
    for (let length = 2; length <= tokenString.length && tokenStrings.size < maxSize; length++)
      tokenStrings.add(tokenString.slice(0, length));
    if (tokenStrings.size >= maxSize) break;
  }
  return [...tokenStrings];
}

/**
 * A prefix-closed vocabulary, whose tokens are the nodes of a trie. Tokenisation is greedy longest-match: a token ends
 * exactly when its node has no child for the next byte. A byte model and a token model therefore predict the same
 * decisions at each node, and can be mixed there without losing probability to non-canonical tokenisations.
 */
export class Vocabulary {
  readonly size: number;
  readonly bytes: Uint8Array[];
  /** Each token's parent, which has a lower id, or -1 for a single-byte token. */
  readonly parents: Int32Array;
  readonly children: number[][];
  readonly #childByByte: Int16Array;

  constructor(tokenStrings: readonly string[]) {
    this.size = tokenStrings.length;
    this.bytes = tokenStrings.map((tokenString) => Buffer.from(tokenString, "latin1"));
    const tokenIds = new Map(tokenStrings.map((tokenString, token) => [tokenString, token]));
    this.parents = Int32Array.from(tokenStrings, (tokenString) => tokenIds.get(tokenString.slice(0, -1)) ?? -1);
    this.children = tokenStrings.map(() => []);
    this.#childByByte = new Int16Array(256 * this.size);
    for (let token = 256; token < this.size; token++) {
      this.children[this.parents[token]!]!.push(token);
      this.#childByByte[256 * this.parents[token]! + this.getLastByte(token)] = token;
    }
  }

  getLastByte(token: number): number {
    return this.bytes[token]!.at(-1)!;
  }

  /** The id of `token` extended by `byte`, or 0 if the vocabulary does not contain it. */
  findChild(token: number, byte: number): number {
    return this.#childByByte[256 * token + byte]!;
  }

  encode(text: Uint8Array): Int16Array {
    const tokens = new Int16Array(text.length);
    let lastIndex = -1;
    for (const byte of text) {
      const child = lastIndex >= 0 && this.findChild(tokens[lastIndex]!, byte);
      if (child) tokens[lastIndex] = child;
      else tokens[++lastIndex] = byte;
    }
    return tokens.slice(0, lastIndex + 1);
  }
}
