// A stale copy of a mutable file still has a valid signature, so staleness is detected by comparison with the events.
import {
  CHAMPIONS_PATH,
  ENTRY_COUNT_PATH,
  getEntryPageNumber,
  getEntryPagePath,
  HEAD_PATH,
  QUEUE_PATH,
} from "../../records/layout.ts";
import type { Champions, Entry, Head, Queue } from "../../records/schemas.ts";
import { assertRecord, type Findings } from "../findings.ts";
import { formatEntryLocation } from "./entries.ts";
import type { IndexLine } from "./index-lines.ts";
import type { Challenge } from "./succession.ts";

interface MutableRecords {
  /** The index's line count before the other files were read. */
  initialEventCount: number;
  head: Head | undefined;
  champions: (Champions & { seq: number }) | undefined;
  queue: Queue | undefined;
  entries: Entry[];
  entryCount: number;
}

/**
 * A validator publishes an entry and the queue before playing it, then the event, head, entries, queue and champions,
 * in that order, before it starts the next entry. `records` may therefore lag the index by at most one step.
 */
export function checkFreshness(
  records: MutableRecords,
  lines: IndexLine[],
  challenges: Challenge[],
  findings: Findings,
): void {
  const { initialEventCount, head, champions, queue, entries, entryCount } = records;
  const getEventKind = (seq: number) => lines[seq - 1]?.summary.kind;
  if (!getEventKind(initialEventCount)) return;
  // One step can publish two events: a vacate and a genesis.
  const minChampionsSeq =
    initialEventCount -
    (getEventKind(initialEventCount - 1) === "vacate" && getEventKind(initialEventCount) === "genesis" ? 2 : 1);
  const missingMessage = `the file is missing, but the index contains ${initialEventCount === 1 ? "an event" : `${initialEventCount} events`}`;
  assertRecord(head, HEAD_PATH, missingMessage);
  assertRecord(champions, CHAMPIONS_PATH, missingMessage);
  assertRecord(queue, QUEUE_PATH, missingMessage);
  assertRecord(entryCount > 0, ENTRY_COUNT_PATH, missingMessage);
  const formatLagMessage = (seq: number) =>
    `the file is stale: seq is ${seq}, but the index ends at event ${lines.length}`;
  assertRecord(champions.seq >= minChampionsSeq, CHAMPIONS_PATH, formatLagMessage(champions.seq));
  assertRecord(head.seq >= Math.max(initialEventCount - 1, champions.seq), HEAD_PATH, formatLagMessage(head.seq));

  const getCommitmentKey = (key: string, hotkey: string | null, block: number | null) => [key, hotkey, block].join();
  const entriesByCommitment = new Map(
    entries.map((entry) => [getCommitmentKey(entry.key, entry.hotkey, entry.block), entry]),
  );
  const queuedCommitments = new Set(
    queue.entries.map(({ key, hotkey, block }) => getCommitmentKey(key, hotkey, block)),
  );
  for (const { seq, repo, key, hotkey, commit_block, event_id, vacatedSeq = Infinity } of challenges) {
    if (seq > Math.max(initialEventCount, champions.seq)) break;
    const entry = entriesByCommitment.get(getCommitmentKey(key, hotkey, commit_block));
    assertRecord(
      entry,
      getEntryPagePath(getEntryPageNumber(entries.length + 1)),
      `no page contains ${repo}, which played in event ${seq}`,
    );
    if (seq > champions.seq) continue;
    const formatStaleMessage = (claim: string, eventSeq = seq) =>
      `the record is stale or incorrect: ${claim}, which contradicts event ${eventSeq}`;
    assertRecord(
      entry.event_id === event_id,
      formatEntryLocation(entry.id),
      formatStaleMessage(`status is "${entry.status}"`),
    );
    assertRecord(
      vacatedSeq > champions.seq || entry.status === "vacated",
      formatEntryLocation(entry.id),
      formatStaleMessage('status is not "vacated"', vacatedSeq),
    );
    assertRecord(entry.id <= entryCount, ENTRY_COUNT_PATH, formatStaleMessage(`count is ${entryCount}`));
    assertRecord(
      !queuedCommitments.has(getCommitmentKey(key, hotkey, commit_block)),
      QUEUE_PATH,
      formatStaleMessage(`the queue lists ${repo}`),
    );
  }
  findings.checked.add(`that the entries, queue and champions are up to date with event ${champions.seq}`);
}
