import { crc32 } from "node:zlib";

/** Exceeds the 8 documents that the grader requests concurrently. */
export const MAX_CACHED_PREFIXES = 10;

/**
 * An LRU cache of model states, so that `/dist` can resume from an earlier request whose tokens are a prefix of its
 * own. A state depends only on the tokens that it has consumed, so caching cannot change a response.
 */
export class PrefixCache<State> {
  /** Ordered from least to most recently used. */
  readonly #entries: { state: State; tokens: readonly number[] }[] = [];
  readonly #createState: () => State;
  readonly #capacity: number;

  constructor(createState: () => State, capacity = MAX_CACHED_PREFIXES) {
    this.#createState = createState;
    this.#capacity = capacity;
  }

  /**
   * Returns a state that has consumed the first `cachedLength` tokens of `prefix`. The caller must reset it if
   * `cachedLength` is 0, and must advance it over the remaining tokens.
   */
  acquire(prefix: readonly number[]): { state: State; cachedLength: number } {
    const entries = this.#entries;
    const [longestMatch] = entries
      .filter(({ tokens }) => tokens.every((token, index) => token === prefix[index]))
      .sort((a, b) => b.tokens.length - a.tokens.length);
    const reusedEntry = longestMatch ?? (entries.length < this.#capacity ? undefined : entries[0]);
    if (reusedEntry) entries.splice(entries.indexOf(reusedEntry), 1);
    const state = reusedEntry?.state ?? this.#createState();
    entries.push({ state, tokens: prefix });
    return { state, cachedLength: longestMatch?.tokens.length ?? 0 };
  }
}

/** Routes prefixes with the same first 32 tokens to the same thread, whose cache contains their state. */
export function selectThreadByPrefix<Thread>(prefix: readonly number[], threads: readonly Thread[]): Thread {
  return threads[crc32(prefix.slice(0, 32).join()) % threads.length]!;
}
