/** A duel's completed results, stored so that a restart runs only the remaining jobs. */
export interface Journal {
  get<Value>(key: string): Value | undefined;
  /** Atomically stores `values` and adds `workMs` to the duel's total work time. */
  put(values: [key: string, value: unknown][], workMs: number): void;
  getWorkMs(): number;
}

/** For a duel that is not resumed after a restart. */
export function createMemoryJournal(): Journal {
  const valuesByKey = new Map<string, unknown>();
  let totalWorkMs = 0;
  return {
    get: <Value>(key: string) => valuesByKey.get(key) as Value | undefined,
    put(values, workMs) {
      for (const [key, value] of values) valuesByKey.set(key, value);
      totalWorkMs += workMs;
    },
    getWorkMs: () => totalWorkMs,
  };
}
