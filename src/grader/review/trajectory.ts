import { readFile, stat } from "node:fs/promises";
import { z } from "zod";
import { hasErrorCode, InputError } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import { formatBytes } from "../../base/text.ts";
import type { ReceiptData } from "./receipt.ts";
import { type Block, escapeInvisibleCharacters } from "./source-files.ts";

/** The path at which Harbor stores the trajectory that FML_TRAJECTORY_SHA256 pins. */
const HARBOR_TRAJECTORY_PATH = "/logs/artifacts/frontier-trajectory/trajectory.json";

const MAX_TRAJECTORY_BYTES = 64 << 20;

const atifSchema = z.looseObject({
  schema_version: z.string().startsWith("ATIF-"),
  steps: z.array(z.looseObject({ step_id: z.int() })),
});

/**
 * Reads an ATIF trajectory as one untruncated block per step. An unusable `explicitPath` throws `InputError`. An
 * unusable Harbor trajectory never blocks a review; `summary.status` records the reason.
 */
export async function readTrajectory(
  explicitPath: string | undefined,
  pinnedSha256: string | undefined,
): Promise<{ blocks: Block[]; summary: ReceiptData["trajectory"] }> {
  const handleUnusable = (status: ReceiptData["trajectory"]["status"], problem: string) => {
    if (explicitPath) throw new InputError(`the trajectory ${explicitPath} ${problem}`);
    return { blocks: [], summary: { status } };
  };
  if (!explicitPath && !pinnedSha256) return { blocks: [], summary: { status: "absent" } };
  const path = explicitPath ?? HARBOR_TRAJECTORY_PATH;
  const stats = await stat(path).catch((error) => {
    if (!hasErrorCode(error, "ENOENT", "ENOTDIR")) throw error;
  });
  if (!stats?.isFile()) return handleUnusable("absent", "is not a file");
  if (stats.size > MAX_TRAJECTORY_BYTES)
    return handleUnusable("unread", `exceeds the limit of ${formatBytes(MAX_TRAJECTORY_BYTES)}`);
  const bytes = await readFile(path);
  const digest = computeSha256(bytes);
  if (pinnedSha256 && digest !== pinnedSha256.toLowerCase())
    return handleUnusable("mismatched", "does not match FML_TRAJECTORY_SHA256");
  const steps = parseSteps(bytes);
  if (!steps)
    return handleUnusable("malformed", 'is not ATIF: expected JSON with "schema_version" and numbered "steps"');
  return {
    blocks: steps.map((step) => ({
      path: `trajectory#${step.step_id}`,
      text: escapeInvisibleCharacters(JSON.stringify(step)),
    })),
    summary: { status: "read", sha256: digest, steps: steps.length },
  };
}

function parseSteps(bytes: Buffer) {
  try {
    return atifSchema.parse(JSON.parse(new TextDecoder().decode(bytes))).steps;
  } catch {
    return undefined;
  }
}
