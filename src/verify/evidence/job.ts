// The part of `--replay` and `--weights` that runs on threads, one unit at a time.

import { HarnessFault } from "../../base/faults.ts";
import { getCompetition } from "../../competitions/registry.ts";
import type { Unit } from "../../ladder/competition.ts";
import type { Side, UnitRecord } from "../../ladder/units.ts";
import { getTracePath } from "../../records/layout.ts";
import { readStore } from "../../records/reader.ts";
import type { Handler } from "../../work/work.ts";

export type EvidenceJob = { competition: string; settings: unknown } & (
  | { kind: "probe"; benchmark: Record<string, string> }
  | { kind: "replay"; unit: UnitRecord; dealt: Unit; sides: Side[] }
  | { kind: "actions"; unit: UnitRecord; side: Side; dir: string }
);

export function createHandler({ location }: { location: string }): Handler {
  const store = readStore(location);
  const readTrace = async (digest: string) => {
    const trace = await store.bytes(getTracePath(digest));
    if (!trace) throw new HarnessFault(`${getTracePath(digest)} was removed from the store during verification`);
    return trace;
  };
  return async (input) => {
    const job = input as EvidenceJob;
    const checker = await getCompetition(job.competition).loadEvidenceChecker!();
    if (job.kind === "probe") return checker.cannotReplay(job.benchmark, job.settings);
    return job.kind === "replay"
      ? checker.replayUnit({ ...job, read: readTrace })
      : checker.checkActions({ ...job, read: readTrace });
  };
}
