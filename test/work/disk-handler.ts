// Runs the toy competition's jobs, and test jobs that log to `eventLogPath` and block until `waitForFile` exists.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { EntrantFault, HarnessFault } from "../../src/base/faults.ts";
import { createJobHandler } from "../../src/duel/jobs.ts";
import { toy } from "../support/toy.ts";

export const createDiskHandler =
  ({ name, eventLogPath }) =>
  (disk) =>
  async (input, control) => {
    if (input.kind) return createJobHandler(async () => toy, disk)(input, control);
    appendFileSync(eventLogPath, `${name} starts ${input.id}\n`);
    control.onProgress({ stage: "running", message: name });
    if (input.fail)
      throw new { entrant: EntrantFault, harness: HarnessFault, bug: TypeError }[input.fail](disk.scratch);
    if (input.exit) process.exit(1);
    while (input.waitForFile && !existsSync(input.waitForFile)) await setTimeout(20, undefined, control);
    await setTimeout(input.durationMs ?? 0);
    const outputDigest = await disk.blobs.put(Buffer.from(`output of ${input.id}`));
    appendFileSync(eventLogPath, `${name} ends ${input.id}\n`);
    return { input, outputDigest, name };
  };
