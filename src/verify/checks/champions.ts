import { places } from "../../ladder/rewards.ts";
import type { Terms } from "../../ladder/terms.ts";
import { CHAMPIONS_PATH } from "../../records/layout.ts";
import type { Champions } from "../../records/schemas.ts";
import { pickRefFields } from "../../records/summary.ts";
import { assertRecord, assertRecordEqual, type Findings } from "../findings.ts";
import type { Challenge } from "./succession.ts";

/** `file` must match one of `terms`: the manifest's, or the last event's if a rule change is being published. */
export function checkChampions(
  file: Champions,
  challenges: Challenge[],
  lastSeq: number,
  terms: Terms[],
  findings: Findings,
): void {
  const location = CHAMPIONS_PATH;
  const seq = file.seq ?? lastSeq;
  assertRecord(seq <= lastSeq, location, `seq is ${seq}, but the index ends at event ${lastSeq}`);
  const { share, split } =
    terms.find(
      (candidateTerms) =>
        candidateTerms.share === file.lane_share && String(candidateTerms.split) === String(file.split),
    ) ?? terms[0]!;
  assertRecordEqual(
    location,
    "the rules give",
    { lane_share: file.lane_share, split: file.split },
    { lane_share: share, split },
  );

  const crownings = challenges.filter(({ crowned_at }) => crowned_at !== null);
  // Attune's events contain no hotkeys, so they are read from `file`.
  const getHotkey = ({ hotkey, event_id }: Challenge) =>
    file.seq === undefined ? file.champions.find((champion) => champion.event_id === event_id)?.hotkey : hotkey;
  const candidates = crownings
    .filter((crowning) => crowning.seq <= seq)
    .map((crowning) => ({
      ...crowning,
      hotkey: getHotkey(crowning) ?? null,
      vacated: (crowning.vacatedSeq ?? Infinity) <= seq,
    }))
    .reverse();
  const vacatedEventIds = new Set(
    candidates.filter((candidate) => candidate.vacated).map((candidate) => candidate.event_id),
  );
  const deregisteredHotkeys = new Set(
    file.champions
      .filter((champion) => champion.burned && !vacatedEventIds.has(champion.event_id))
      .map((champion) => champion.hotkey),
  );
  const expected = places(candidates, { share, split }, () => true).map((champion, index) => {
    const { place: rank, hotkey, share, vacated, event_id, crowned_at } = champion;
    // Only the chain shows a swap or a deregistration, so both are read from `file`.
    const paidHotkey = file.champions[index]?.paid_hotkey;
    const burned = vacated || deregisteredHotkeys.has(paidHotkey ?? hotkey);
    const payment = { share, burned, paid_hotkey: burned ? undefined : paidHotkey };
    return { ...pickRefFields(champion), place: rank, hotkey, ...payment, event_id, crowned_at };
  });
  assertRecordEqual(location, "the events give", file.champions, expected, "champions");

  findings.checked.add("the reward split");
  for (const hotkey of deregisteredHotkeys)
    findings.notChecked.add(`that ${hotkey}, whose share burns, is deregistered`);
  for (const { hotkey, paid_hotkey: paidHotkey } of file.champions)
    if (paidHotkey) findings.notChecked.add(`that ${hotkey} was swapped for ${paidHotkey}, which receives its share`);
  if (crownings.some((crowning) => Math.max(crowning.seq, crowning.vacatedSeq ?? 0) > seq)) {
    findings.notes.push(`${location} has seq ${seq}, and the king has changed since that event`);
  }
}
