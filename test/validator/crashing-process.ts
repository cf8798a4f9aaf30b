// Drains a toy arena's queue, and sends itself SIGKILL at durable write N. Usage: node crashing-process.ts DIRECTORY N
import { durableWriteChannel } from "../../src/base/files/atomic.ts";
import { createToyArena } from "../support/toy-arena.ts";

const [directory, fatalWriteNumber] = process.argv.slice(2);
let writeCount = 0;
durableWriteChannel.subscribe(() => {
  if (++writeCount === Number(fatalWriteNumber)) process.kill(process.pid, "SIGKILL");
});
await using arena = createToyArena(directory, { toy: { units: 10 } });
await arena.drain();
