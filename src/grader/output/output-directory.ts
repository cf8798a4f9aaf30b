import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { HarnessFault, hasErrorCode, InputError } from "../../base/faults.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { Mutex } from "../../base/mutex.ts";
import { readUserJson } from "../../base/text.ts";
import { TASK } from "../contract.ts";
import type { Stage } from "../faults.ts";
import { buildFailedResult, MAX_RESULT_BYTES, type Result } from "./result.ts";

const OUTPUT_FILES = ["reward.txt", "architecture-review.json", "report.html", "train.log", "serve.log"] as const;

/** The `--out` directory of `grade`. */
export interface OutputDirectory {
  writeFile(name: (typeof OUTPUT_FILES)[number], content: string | object): Promise<void>;
  /** Writes a placeholder result for `stage`, so that a killed grader leaves an `evaluation_error` and no reward. */
  recordStage(stage: Stage): void;
  /** Also writes `reward.txt`, unless `result.status` is `evaluation_error`. */
  writeResult(result: Result): Promise<void>;
}

/** Creates `directory` and deletes the previous run's `OUTPUT_FILES`. Retained trained files are not deleted. */
export async function openOutputDirectory(directory: string): Promise<OutputDirectory> {
  await mkdir(directory, { recursive: true }).catch((error) => {
    throw hasErrorCode(error, "EEXIST", "ENOTDIR")
      ? new InputError(`${directory} is a file, or inside one; pass a directory as --out`)
      : error;
  });
  await assertNoUnrelatedFiles(directory);
  for (const name of OUTPUT_FILES) await rm(join(directory, name), { force: true });
  // Writes run in call order, so that a pending stage update cannot overwrite the final result.
  const mutex = new Mutex();
  const writeFile = (name: string, content: string | object, durable = true) => {
    const text = typeof content === "string" ? content : `${JSON.stringify(content, null, 2)}\n`;
    return mutex.runExclusive(() => writeFileAtomic(join(directory, name), text, { durable }));
  };
  const writeProgress = (stage: string) =>
    writeFile("progress.json", { stage, updated_at: new Date().toISOString() }, false);
  return {
    writeFile,
    recordStage(stage) {
      const unfinishedResult = buildFailedResult(new HarnessFault("the grader has not finished"), { stage });
      // Errors are ignored here: the same disk failure is reported by `writeResult`.
      Promise.all([writeFile("result.json", unfinishedResult, false), writeProgress(stage)]).catch(() => {});
    },
    async writeResult(result) {
      await writeFile("result.json", result);
      if (result.status !== "evaluation_error") await writeFile("reward.txt", `${result.score}\n`);
      await writeProgress(result.status);
    },
  };
}

/** Only a previous run's files may be overwritten. Every run writes `result.json` first, which identifies them. */
async function assertNoUnrelatedFiles(directory: string): Promise<void> {
  const existingName = [...OUTPUT_FILES, "result.json", "progress.json"].find((name) =>
    existsSync(join(directory, name)),
  );
  if (!existingName) return;
  const previousResult = await readUserJson(join(directory, "result.json"), MAX_RESULT_BYTES).catch(() => undefined);
  if ((previousResult as Result | undefined)?.task !== TASK) throw createOverwriteError(join(directory, existingName));
}

function createOverwriteError(path: string): InputError {
  return new InputError(`${path} exists, and tiltyard grade did not write it; move it or choose another --out`);
}

/** Returns the destination of `--keep`. Throws if it exists without `RETAINED_OUTPUT_MARKER`. */
export function getRetainedOutputDirectory(directory: string): string {
  const retainedDirectory = join(directory, "output");
  if (existsSync(retainedDirectory) && !existsSync(join(directory, RETAINED_OUTPUT_MARKER)))
    throw createOverwriteError(retainedDirectory);
  return retainedDirectory;
}

export const RETAINED_OUTPUT_MARKER = ".output-kept";
