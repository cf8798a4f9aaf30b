import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { getArenaPaths } from "../arena/config.ts";
import { InputError } from "../base/faults.ts";
import { acquireFileLock } from "../base/files/lock.ts";
import type { OnProgress } from "../base/progress.ts";
import { sleep } from "../base/timers.ts";
import type { Signer } from "../chain/chain.ts";
import type { Competition } from "../ladder/competition.ts";
import type { Rulebook } from "../ladder/terms.ts";
import { readStore } from "../records/reader.ts";
import { openStoreWriter, publishCompetitions } from "../records/writer.ts";
import type { Workers } from "../work/work.ts";
import { applyOperatorRequests } from "./approval.ts";
import type { Clock, CompetitionContext, SharedServices } from "./context.ts";
import { Watchdog } from "./health.ts";
import { publishRules, publishState } from "./publishing/publish.ts";
import { repairStore } from "./publishing/repair.ts";
import { assessStoredReports } from "./queue/hold.ts";
import { requeueEntry } from "./queue/intake.ts";
import { tryKingUnderSettings } from "./queue/settings-trial.ts";
import { CompetitionState, openState } from "./state/competition-state.ts";
import type { Database } from "./state/database.ts";

export interface ValidatorOptions extends Omit<SharedServices, "clock" | "watchdog"> {
  signer: Signer;
  /** Called after the arena's lock is acquired, since it may write blobs and listen on a port. */
  createExecutors(): Promise<{ workers: Workers; competitions: { competition: Competition; rulebook: Rulebook }[] }>;
  clock?: Clock;
}

/** An open arena, exclusively locked by this process. */
export interface Validator extends SharedServices, AsyncDisposable {
  contexts: CompetitionContext[];
  database: Database;
  signer: Signer;
}

const SYSTEM_CLOCK: Clock = { nowMs: Date.now, getMonotonicMs: () => Math.round(performance.now()), sleep };

/** Locks the arena, validates its database, and publishes the rules and anything a crash left unpublished. */
export async function openValidator({
  signer,
  createExecutors,
  clock = SYSTEM_CLOCK,
  ...sharedServices
}: ValidatorOptions): Promise<Validator> {
  const watchdog = new Watchdog(clock.getMonotonicMs);
  const onProgress: OnProgress = (progress) => {
    watchdog.recordProgress();
    sharedServices.onProgress(progress);
  };
  const services = { ...sharedServices, clock, watchdog, onProgress };
  const { config } = services;
  const paths = getArenaPaths(config.dir);
  const competitionNames = config.competitions.map(({ plugin }) => plugin.rules.name);
  if (competitionNames.length === 0)
    throw new InputError("no competition is open: add a competition's table, such as [vector], to tiltyard.toml");

  await using resources = new AsyncDisposableStack();
  await mkdir(paths.state, { recursive: true, mode: 0o700 });
  resources.use(
    acquireFileLock(paths.lock, `another validator is using this arena (${paths.lock} is locked); stop it first`),
  );
  const database = resources.use(await openState(config, "write"));
  await rm(paths.scratch, { recursive: true, force: true });
  const { workers, competitions } = await createExecutors();
  resources.use(workers);

  const contexts: CompetitionContext[] = [];
  for (const { competition, rulebook } of competitions) {
    const name = rulebook.competition;
    const state = new CompetitionState(database, name, clock.nowMs);
    const log = services.log.child({ competition: name });
    const storeDirectory = join(paths.records, name);
    await repairStore({ ...services, state, log }, signer);
    const store = await openStoreWriter(storeDirectory, { signer, competition: name });
    const context = {
      ...services,
      log,
      competition,
      rulebook,
      workers,
      state,
      store,
    };
    // The records may have been deleted or restored from a backup, or the signer changed before the first event.
    state.entries.markAllUnpublished();
    // Hub availability is unknown for the time that the validator was stopped.
    state.entries.resetGracePeriods();
    // The stored values are on an earlier process's monotonic clock.
    state.entries.resetRetryDelays();
    assessStoredReports(context);
    // Precedes the trial, so that the operator can reject a king that fails it.
    await applyOperatorRequests(context);
    if (state.getKing()) {
      const { rules } = (await readStore(storeDirectory).manifest()) ?? state.getEvent(state.getLastSeq());
      await tryKingUnderSettings(context, rules.settings);
    }
    state.update({ runtime: config.sandbox.runtime ?? "" });
    await publishRules(context);
    // A restart signals that the operator has fixed the cause of the faults.
    for (const entry of state.entries.listByStatus("set-aside")) requeueEntry(context, entry);
    await publishState(context);
    contexts.push(context);
  }
  await publishCompetitions(paths.records, competitionNames);
  const ownedResources = resources.move();
  return { ...services, contexts, database, signer, [Symbol.asyncDispose]: () => ownedResources.disposeAsync() };
}
