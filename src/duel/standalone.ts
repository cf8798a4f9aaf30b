import type { Blobs } from "../base/blobs.ts";
import { EntrantFault } from "../base/faults.ts";
import { isRefusal } from "../ladder/competition.ts";
import type { SeedBlock } from "../ladder/draws.ts";
import { refOf } from "../ladder/ids.ts";
import { assertPoolCanCrown } from "../ladder/pool/min-size.ts";
import type { Side } from "../ladder/units.ts";
import { formatTimestamp, type LadderEvent } from "../records/schemas.ts";
import type { RecordSigner } from "../records/signing.ts";
import { openStoreWriter } from "../records/writer.ts";
import type { JobControl } from "../work/work.ts";
import { admitDirectory } from "./admit.ts";
import { getVoidReason, playDuel } from "./duel.ts";
import { computeDuelIds, createDuelEvent } from "./event.ts";
import type { ExecutionContext } from "./jobs.ts";
import { createMemoryJournal } from "./journal.ts";
import { type DuelProgress, UnitRunner } from "./runner.ts";
import { sealEvent } from "./seal.ts";

export interface StandaloneDuelOptions extends ExecutionContext, JobControl {
  blobs: Blobs;
  /** Entry directories that have passed the competition's `screen`. */
  directories: Record<Side, string>;
  entropy: SeedBlock | null;
  clips: boolean;
  /** A new directory for the single-event store. */
  outputDirectory: string;
  signer: RecordSigner;
}

/** Runs a duel outside any ladder. Throws an `EntrantFault` if a side is refused or the duel is void. */
export async function runStandaloneDuel(options: StandaloneDuelOptions): Promise<LadderEvent> {
  const { competition, rulebook, blobs, directories, entropy, outputDirectory, signer } = options;
  assertPoolCanCrown(competition.rules, rulebook);
  const startedAt = formatTimestamp();
  const admitSide = async (side: Side) => {
    const admission = await admitDirectory(options, blobs, { directory: directories[side] }, options);
    if (isRefusal(admission)) throw new EntrantFault(`the ${side} is refused: ${admission.refused}`);
    // The ref depends only on the digest, so the same two entries get the same units regardless of their paths.
    return { ...admission, ...refOf(`local/${side}`, admission.digest.slice(0, 40)), hotkey: null, block: null };
  };
  options.onProgress({ stage: "checking" });
  const [king, entry] = [await admitSide("king"), await admitSide("challenger")];
  const spec = { rulebook, block: 1, seed: entropy, entry, king, startedAt };
  const onProgress = ({ player, ...progress }: DuelProgress) =>
    options.onProgress(player ? { ...progress, stage: `${progress.stage} the ${player}` } : progress);
  const runnerOptions = { ...options, journal: createMemoryJournal(), onProgress };

  const artifacts = { king: king.artifact, challenger: entry.artifact };
  const result = await playDuel({
    ...runnerOptions,
    artifacts,
    seed: { duelId: computeDuelIds(spec).duelId, entropy },
  });
  if (result.status === "void") throw new EntrantFault(`the duel is void: ${getVoidReason(result)}`);
  options.onProgress({ stage: "verdict", message: result.verdict.reason });
  const units = options.clips ? await new UnitRunner(runnerOptions).illustrate(result.units) : result.units;
  const benchmark = await competition.benchmark(rulebook.settings);
  const event = sealEvent(competition.rules, createDuelEvent(spec, { ...result, units }, benchmark, formatTimestamp()));

  const store = await openStoreWriter(outputDirectory, { signer, competition: rulebook.competition });
  await store.publishManifest({ rules: rulebook, rules_block: null, chain: null, hub: null });
  await store.publishEvent(1, event, (digest) => blobs.path(digest));
  return event;
}
