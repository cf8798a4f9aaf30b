// The page's only data source: the published files. A missing file yields null.
import useSWR from "swr";
import useSWRImmutable from "swr/immutable";
import * as layout from "../../src/records/layout.ts";
import type {
  Champions,
  Entry,
  EventSummary,
  Head,
  LadderEvent,
  Manifest,
  ProgressRecord,
  Queue,
} from "../../src/records/schemas.ts";

const FAST_POLLING = { refreshInterval: 1000 };
export const DEFAULT_POLLING = { refreshInterval: 3000 };
export const SLOW_POLLING = { refreshInterval: 30_000 };

export const getFileUrl = (competition: string, path: string) => `records/${competition}/${path}`;

async function fetchText(url: string): Promise<string | null> {
  const response = await fetch(url, { cache: "no-cache" });
  // For a missing file, a static host may return 403 or its `index.html`.
  const isMissing =
    [403, 404].includes(response.status) || (response.ok && response.headers.get("content-type")?.includes("html"));
  if (isMissing) return null;
  if (!response.ok) throw new Error(`${url} returned HTTP status ${response.status}`);
  return response.text();
}

export async function fetchRecord<Value>(competition: string, path: string): Promise<Value | null> {
  const text = layout.isPublishedPath(path) ? await fetchText(getFileUrl(competition, path)) : null;
  return JSON.parse(text ?? "null");
}

function usePolledRecord<Value>(competition: string, path: string, polling: { refreshInterval: number }) {
  return useSWR([competition, path], () => fetchRecord<Value>(competition, path), polling);
}

export function useCompetitions() {
  const fetchCompetitions = async (url: string): Promise<string[]> =>
    JSON.parse((await fetchText(url)) ?? "{}").competitions ?? [];
  return useSWR(`records/${layout.COMPETITIONS_PATH}`, fetchCompetitions, { refreshInterval: 2000 });
}

export const useManifest = (competition: string) =>
  usePolledRecord<Manifest>(competition, layout.MANIFEST_PATH, SLOW_POLLING);
export const useHead = (competition: string) => usePolledRecord<Head>(competition, layout.HEAD_PATH, DEFAULT_POLLING);
export const useQueue = (competition: string) =>
  usePolledRecord<Queue>(competition, layout.QUEUE_PATH, DEFAULT_POLLING);
export const useChampions = (competition: string) =>
  usePolledRecord<Champions>(competition, layout.CHAMPIONS_PATH, DEFAULT_POLLING);
export const useProgressRecord = (competition: string) =>
  usePolledRecord<ProgressRecord>(competition, layout.RUNNING_PATH, FAST_POLLING);
export const useEntryCount = (competition: string) =>
  usePolledRecord<{ count: number }>(competition, layout.ENTRY_COUNT_PATH, DEFAULT_POLLING);

export function useEvent(competition: string, eventId: string) {
  const path = layout.getEventPath(eventId);
  return useSWRImmutable([competition, path], () => fetchRecord<LadderEvent>(competition, path));
}

export function useReport<Report>(competition: string, digest: string | null) {
  const path = digest && layout.getReportPath(digest);
  return useSWRImmutable(path && [competition, path], () => fetchRecord<Report>(competition, path!));
}

export function useAllChampions(competitions: string[]) {
  const fetchChampions = async (competition: string) => {
    const file = await fetchRecord<Champions>(competition, layout.CHAMPIONS_PATH);
    return file?.champions.map((champion) => ({ ...champion, competition })) ?? [];
  };
  return useSWR(
    ["champions", competitions],
    async () => (await Promise.all(competitions.map(fetchChampions))).flat(),
    DEFAULT_POLLING,
  );
}

export async function fetchEntryPages(competition: string, pageNumbers: number[]): Promise<Entry[]> {
  const files = await Promise.all(
    pageNumbers.map((pageNumber) =>
      fetchRecord<{ entries: Entry[] }>(competition, layout.getEntryPagePath(pageNumber)),
    ),
  );
  return files.flatMap((file) => file?.entries ?? []);
}

/** Fetches entries `firstId` to `lastId` inclusive, oldest first. */
export async function fetchEntries(competition: string, firstId: number, lastId: number): Promise<Entry[]> {
  const entries = await fetchEntryPages(
    competition,
    listFileNumbers(layout.getEntryPageNumber(firstId), layout.getEntryPageNumber(lastId)),
  );
  return entries.filter(({ id }) => id >= firstId && id <= lastId);
}

export function useEntries(competition: string, firstId: number, lastId: number | undefined) {
  const key = lastId === undefined ? null : ["entries", competition, firstId, lastId];
  return useSWR(key, () => fetchEntries(competition, firstId, lastId!), { ...DEFAULT_POLLING, keepPreviousData: true });
}

/** A hotkey's entries, newest first. */
export function useHotkeyEntries(competitions: string[], hotkey: string | null) {
  const fetchCompetitionEntries = async (competition: string) => {
    const ids = (await fetchRecord<{ entries: number[] }>(competition, layout.getHotkeyPath(hotkey!)))?.entries ?? [];
    const entries = await fetchEntryPages(competition, [...new Set(ids.map(layout.getEntryPageNumber))]);
    return entries.filter((entry) => entry.hotkey === hotkey).map((entry) => ({ ...entry, competition }));
  };
  const fetchAllEntries = async () =>
    (await Promise.all(competitions.map(fetchCompetitionEntries))).flat().sort((a, b) => b.block - a.block);
  return useSWR(hotkey ? ["entrant", competitions, hotkey] : null, fetchAllEntries, DEFAULT_POLLING);
}

/** Index files are append-only, so a cached one is refetched only for a higher `requiredSeq`. */
const indexFileCache = new Map<string, { requiredSeq: number; lines: Promise<EventSummary[]> }>();

function fetchIndexFile(competition: string, fileNumber: number, lastSeq: number): Promise<EventSummary[]> {
  const url = getFileUrl(competition, layout.getIndexPath(fileNumber));
  const requiredSeq = Math.min(lastSeq, (fileNumber + 1) * layout.EVENTS_PER_INDEX_FILE);
  const cached = indexFileCache.get(url);
  if (cached && cached.requiredSeq >= requiredSeq) return cached.lines;
  const lines = fetchText(url).then((text) => {
    // Drops the text after the last newline, which is an incomplete append.
    const summaries: EventSummary[] = (text ?? "")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
    if ((summaries.at(-1)?.seq ?? 0) < requiredSeq) throw new Error(`${url} ends before event ${requiredSeq}`);
    return summaries;
  });
  indexFileCache.set(url, { requiredSeq, lines });
  lines.catch(() => indexFileCache.delete(url));
  return lines;
}

/** Fetches events `firstSeq` to `lastSeq` inclusive, oldest first. */
export async function fetchEvents(competition: string, firstSeq: number, lastSeq: number): Promise<EventSummary[]> {
  const files = listFileNumbers(layout.getIndexFileNumber(firstSeq), layout.getIndexFileNumber(lastSeq)).map(
    (fileNumber) => fetchIndexFile(competition, fileNumber, lastSeq),
  );
  return (await Promise.all(files)).flat().filter(({ seq }) => seq >= firstSeq && seq <= lastSeq);
}

/** Returns `count` events, oldest first, omitting the newest `offset` events. */
export function useEvents(competition: string, count: number, offset = 0) {
  const { data: head, error } = useHead(competition);
  const lastSeq = (head?.seq ?? 0) - offset;
  const events = useSWRImmutable(
    head === undefined ? null : ["events", competition, String(count), lastSeq],
    () => fetchEvents(competition, lastSeq - count + 1, lastSeq),
    { keepPreviousData: true },
  );
  return { data: events.data, error: events.error ?? error };
}

/** Returns the integers from `max(first, 0)` to `last` inclusive. */
function listFileNumbers(first: number, last: number): number[] {
  const start = Math.max(first, 0);
  return Array.from({ length: last - start + 1 }, (_, index) => start + index);
}
