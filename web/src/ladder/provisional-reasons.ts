// Index lines and champions have no `provisional` field, so it is read from the entry pages.
import { useMemo } from "react";
import useSWR from "swr";
import { ENTRY_COUNT_PATH, getEntryPageNumber, getEventPath, HEAD_PATH } from "../../../src/records/layout.ts";
import type { EventSummary, Head, LadderEvent } from "../../../src/records/schemas.ts";
import { DEFAULT_POLLING, fetchEntryPages, fetchEvents, fetchRecord, SLOW_POLLING } from "../data.ts";

export interface EntryLocator {
  competition: string;
  key: string;
}

/** Returns why the entry's scores are provisional, or null. */
export type GetProvisionalReason = (competition: string, key: string | undefined) => string | null;

/** By competition, then by entry key. */
type ReasonIndex = Map<string, Map<string, string | null>>;

export const listEventEntries = (competition: string, events: EventSummary[]): EntryLocator[] =>
  events.flatMap(({ king, challenger }) =>
    (challenger ? [king, challenger] : [king]).map(({ key }) => ({ competition, key })),
  );

/** Reads entry pages from the newest, and stops once it has found every key. */
async function fetchReasonsByKey(competition: string, keys: string[]): Promise<Map<string, string | null>> {
  const entryCount = (await fetchRecord<{ count: number }>(competition, ENTRY_COUNT_PATH))?.count ?? 0;
  if (entryCount === 0) return fetchStandaloneReasons(competition);
  const reasonsByKey = new Map<string, string | null>();
  for (let pageNumber = getEntryPageNumber(entryCount); pageNumber >= 0; pageNumber--) {
    // A duplicate commitment has the same key, but no event.
    for (const entry of await fetchEntryPages(competition, [pageNumber]))
      if (entry.event_id) reasonsByKey.set(entry.key, entry.provisional ?? null);
    if (keys.every((key) => reasonsByKey.has(key))) break;
  }
  return reasonsByKey;
}

/** A standalone duel's store has an event and no entries. */
async function fetchStandaloneReasons(competition: string): Promise<Map<string, string | null>> {
  const seq = (await fetchRecord<Head>(competition, HEAD_PATH))?.seq ?? 0;
  const [summary] = await fetchEvents(competition, seq, seq);
  const event = summary && (await fetchRecord<LadderEvent>(competition, getEventPath(summary.event_id)));
  return new Map(
    [event?.king, event?.challenger].flatMap((side) => (side ? [[side.key, side.provisional ?? null]] : [])),
  );
}

async function fetchReasonIndex(entries: EntryLocator[]): Promise<{ index: ReasonIndex; isComplete: boolean }> {
  const groups = [...Map.groupBy(entries, ({ competition }) => competition)];
  const fetchGroup = async ([competition, group]: (typeof groups)[number]) =>
    [
      competition,
      await fetchReasonsByKey(
        competition,
        group.map(({ key }) => key),
      ),
    ] as const;
  const index = new Map(await Promise.all(groups.map(fetchGroup)));
  return { index, isComplete: entries.every(({ competition, key }) => index.get(competition)?.has(key)) };
}

const createReasonGetter =
  (index: ReasonIndex | undefined): GetProvisionalReason =>
  (competition, key) =>
    index?.get(competition)?.get(key ?? "") ?? null;

export async function fetchProvisionalReasons(entries: EntryLocator[]): Promise<GetProvisionalReason> {
  return createReasonGetter((await fetchReasonIndex(entries)).index);
}

/** An event is published before its entry is updated, so an incomplete result is refetched sooner. */
const getRefreshInterval = (result: { isComplete: boolean } | undefined) =>
  (result?.isComplete ? SLOW_POLLING : DEFAULT_POLLING).refreshInterval;

export function useProvisionalReasons(entries: EntryLocator[]): GetProvisionalReason {
  const { data } = useSWR(entries.length > 0 ? ["provisional", entries] : null, () => fetchReasonIndex(entries), {
    refreshInterval: getRefreshInterval,
    keepPreviousData: true,
    // SWR's default comparison does not inspect a Map's contents.
    compare: Object.is,
  });
  return useMemo(() => createReasonGetter(data?.index), [data]);
}
