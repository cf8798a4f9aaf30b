import type { Logger } from "pino";
import type { Config } from "../arena/config.ts";
import { HarnessFault } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";
import type { BlobStore } from "../blobs/store.ts";
import type { Chain } from "../chain/chain.ts";
import type { ExecutionContext } from "../duel/jobs.ts";
import type { Hub } from "../hub/hub.ts";
import type { StoreWriter } from "../records/writer.ts";
import type { Watchdog } from "./health.ts";
import type { CompetitionState } from "./state/competition-state.ts";

export interface Clock {
  /** The wall clock, for timestamps only. */
  nowMs(): number;
  /** Whole milliseconds, for every delay and deadline. Comparable only within one process. */
  getMonotonicMs(): number;
  /** Rejects when `signal` aborts. */
  sleep(durationMs: number, signal: AbortSignal): Promise<void>;
}

/** Dependencies shared by all competitions of an arena. */
export interface SharedServices {
  config: Config;
  chain: Chain;
  hub: Hub;
  blobs: BlobStore;
  clock: Clock;
  watchdog: Watchdog;
  log: Logger;
  signal: AbortSignal;
  onProgress: OnProgress;
}

/** One open competition, with its own queue, king and event counter. */
export interface CompetitionContext extends SharedServices, ExecutionContext {
  state: CompetitionState;
  store: StoreWriter;
}

/** The king's artifact or the competition's data cannot be rebuilt. Pauses the queue; no entry is charged for it. */
export class StateOutage extends HarnessFault {
  override name = "StateOutage";
}

/** The competition cannot proceed for `waitMs`, and no entrant is at fault. */
export interface RetryDelay {
  waitMs: number;
  reason: string;
}
