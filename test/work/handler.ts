import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { EntrantFault, HarnessFault } from "../../src/base/faults.ts";

export const createHandler =
  (options) =>
  async (input, { signal, onProgress }) => {
    if (input.fail)
      throw new { entrant: EntrantFault, harness: HarnessFault, bug: TypeError }[input.fail]("injected failure");
    if (input.uncaught) await new Promise(() => setImmediate(() => JSON.parse(input.uncaught)));
    if (input.parse) JSON.parse(input.parse);
    if (input.read) await readFile(input.read);
    if (input.exit) process.exit(1);
    if (input.untilStopped) {
      onProgress({ stage: "waiting" });
      await once(signal, "abort");
      onProgress({ stage: "cleaning up" });
    }
    const startNs = process.hrtime.bigint();
    await setTimeout(50);
    return { options, span: [startNs, process.hrtime.bigint()] };
  };
