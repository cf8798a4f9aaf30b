/** Runs `task` immediately, on `wake()` and at least every `intervalMs`, never concurrently. `task` must not throw. */
export function startPeriodicTask(intervalMs: number, task: () => Promise<void>): { wake(): void } & AsyncDisposable {
  let wakeup = Promise.withResolvers<void>();
  let isStopped = false;
  const wake = () => wakeup.resolve();
  const timer = setInterval(wake, intervalMs);
  wake();
  const loop = (async () => {
    for (await wakeup.promise; !isStopped; await wakeup.promise) {
      wakeup = Promise.withResolvers();
      await task();
    }
  })();
  return {
    wake,
    async [Symbol.asyncDispose]() {
      isStopped = true;
      clearInterval(timer);
      wake();
      await loop;
    },
  };
}
