/** Runs asynchronous operations one at a time, in call order. A failed operation does not affect later ones. */
export class Mutex {
  #tail: Promise<unknown> = Promise.resolve();

  runExclusive<Result>(operation: () => Promise<Result>): Promise<Result> {
    const result = this.#tail.then(operation);
    this.#tail = result.catch(() => {});
    return result;
  }

  /** Resolves when every operation queued so far has settled. */
  async waitUntilIdle(): Promise<void> {
    await this.#tail;
  }
}
