// Reads what a finished season decided, and compares it with the undisturbed season.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { getArenaPaths } from "../../src/arena/config.ts";
import { openLocalChain } from "../../src/chain/local.ts";
import { isContentAddressed, RUNNING_PATH } from "../../src/records/layout.ts";
import { CLI_PATH, ENTRIES } from "./arena.ts";
import { isIntact, listFiles } from "./injectors.ts";

/** The compared values, by a label for the report. */
export type Outcome = Record<string, unknown>;

/** Excludes what may differ between two correct runs: timestamps, durations and the audit's random samples. */
export async function readOutcome(directory: string): Promise<Outcome> {
  const outcome: Outcome = {};
  const season = runCommand("validator", "status", "--arena", directory);
  outcome.weights = season.error ?? { weights: season.weights, burn: season.burn };
  for (const { competition, king, entries, events, paused } of season.competitions ?? []) {
    outcome[competition] = { king: king?.repo, events, paused };
    for (const { repo, status, reason, points, king_points, share } of entries)
      outcome[`entry ${repo}`] = { status, reason, points, king_points, share };
  }

  await using chain = openLocalChain({ directory, mustExist: true });
  const { address } = await chain.loadSigner({ hotkey: "validator" });
  outcome["weights on the chain"] = Object.fromEntries((await chain.getWeights(address))!.weights);

  const { records } = getArenaPaths(directory);
  for (const path of listFiles(records)) {
    const label = relative(records, path);
    const storePath = label.replace(/^\w+\//, "");
    if (path.endsWith(".tmp")) outcome[label] = "temporary file";
    else if (isContentAddressed(storePath)) {
      if (!isIntact(path)) outcome[label] = "corrupt";
    } else if (/\.jsonl?$/.test(path) && storePath !== RUNNING_PATH) outcome[label] = summarizeRecord(path, storePath);
  }

  const { status, stores, error } = runCommand("verify", records, "--replay", "--chain", directory);
  const problems = stores?.flatMap(({ problem }: { problem?: unknown }) => problem ?? []);
  outcome.verify = status === "verified" ? status : { status, error, problems };
  return outcome;
}

function summarizeRecord(path: string, storePath: string): unknown {
  if (path.endsWith(".jsonl")) return "present";
  try {
    const { seed, dethroned, verdict, scores, king, challenger } = JSON.parse(readFileSync(path, "utf8"));
    if (!storePath.startsWith("events/")) return "present";
    return { seed, dethroned, verdict, scores, forfeits: [king.forfeit, challenger?.forfeit] };
  } catch {
    return "corrupt";
  }
}

function runCommand(...args: string[]) {
  const { stdout, stderr } = spawnSync(process.execPath, [CLI_PATH, ...args, "--json"], { encoding: "utf8" });
  return stdout ? JSON.parse(stdout) : { error: stderr };
}

export function listDifferences(expected: Outcome, actual: Outcome): string[] {
  return Object.keys({ ...expected, ...actual })
    .filter((label) => !isDeepStrictEqual(expected[label], actual[label]))
    .map((label) => `${label}: expected ${JSON.stringify(expected[label])}, got ${JSON.stringify(actual[label])}`);
}

/** Checks the undisturbed season itself, since equality with a wrong outcome would show nothing. */
export function listBaselineProblems(outcome: Outcome): string[] {
  const getStatus = (name: string) => (outcome[`entry ${name}/entry`] as { status: string } | undefined)?.status;
  return listDifferences(
    { verify: "verified", ...Object.fromEntries(ENTRIES.map(({ name, expectedStatus }) => [name, expectedStatus])) },
    { verify: outcome.verify, ...Object.fromEntries(ENTRIES.map(({ name }) => [name, getStatus(name)])) },
  );
}
