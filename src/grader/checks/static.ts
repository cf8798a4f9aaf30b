import { join, posix } from "node:path";
import { z } from "zod";
import { EntrantFault, InputError } from "../../base/faults.ts";
import { findEncodingProblem, readBytes } from "../../base/files/encoding.ts";
import { parseInput } from "../../base/schema.ts";
import { readUserJson } from "../../base/text.ts";
import { ARCHITECTURE_FILE, REQUIRED_FILES, SCRIPTS } from "../contract.ts";
import { listEntryFiles } from "../snapshot.ts";

const MAX_ARCHITECTURE_BYTES = 1 << 20;
const SCRIPT_PREFIX_BYTES = 4096;

const architectureSchema = z.object({
  base_model: z.literal("none", 'must be "none": an entry is trained from scratch'),
  base_revision: z.literal("from-scratch", 'must be "from-scratch"'),
  training_evidence_files: z.array(z.unknown(), "must be a list of relative paths"),
  inference_evidence_files: z.array(z.unknown(), "must be a list of relative paths"),
});

/** Statically checks the scripts and `architecture.json`. Returns notes on problems that do not fail the entry. */
export async function scanEntry(directory: string): Promise<string[]> {
  const files = new Map((await listEntryFiles(directory)).map((file) => [file.path, file]));
  for (const name of REQUIRED_FILES) {
    if (!files.has(name)) throw new EntrantFault(`the entry has no ${name} at its top level`);
    if (files.get(name)!.bytes === 0) throw new EntrantFault(`${name} is empty`);
  }
  for (const name of SCRIPTS) {
    const prefix = await readBytes(files.get(name)!.source, 0, SCRIPT_PREFIX_BYTES);
    // A byte-order mark before a comment causes only a non-fatal bash error.
    const problem = findEncodingProblem(prefix.toString("utf8", 0, 4) === "\uFEFF#" ? prefix.subarray(3) : prefix);
    if (problem) throw new EntrantFault(`${name}, line 1: ${problem}; save it as plain UTF-8 with LF`);
  }
  const architecture = await readArchitecture(directory);
  const invalidPaths = [...architecture.training_evidence_files, ...architecture.inference_evidence_files].filter(
    (path) => typeof path !== "string" || !files.has(posix.normalize(path)),
  );
  return invalidPaths
    .slice(0, 20)
    .map(
      (path) => `${ARCHITECTURE_FILE} lists ${JSON.stringify(path).slice(0, 200)}, which is not a file of the entry`,
    );
}

async function readArchitecture(directory: string): Promise<z.output<typeof architectureSchema>> {
  const path = join(directory, ARCHITECTURE_FILE);
  try {
    return parseInput(architectureSchema, await readUserJson(path, MAX_ARCHITECTURE_BYTES), ARCHITECTURE_FILE);
  } catch (error) {
    throw error instanceof InputError ? new EntrantFault(error.message.replace(path, ARCHITECTURE_FILE)) : error;
  }
}
