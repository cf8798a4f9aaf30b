// File paths within a store. Bundled into the dashboard, so it must not import Node built-ins.

export const EVENTS_PER_INDEX_FILE = 1000;
const ENTRIES_PER_PAGE = 100;

/** Lists an arena's stores from their parent directory, since static hosts have no directory listing. */
export const COMPETITIONS_PATH = "competitions.json";

export const MANIFEST_PATH = "manifest.json";
export const HEAD_PATH = "head.json";
export const QUEUE_PATH = "queue.json";
export const CHAMPIONS_PATH = "champions.json";
export const RUNNING_PATH = "running.json";
export const POOLS_PATH = "pools";
export const ENTRY_COUNT_PATH = "entries/count.json";

export const getIndexFileNumber = (seq: number) => Math.floor((seq - 1) / EVENTS_PER_INDEX_FILE);
export const getEntryPageNumber = (entryId: number) => Math.floor((entryId - 1) / ENTRIES_PER_PAGE);

export const getIndexPath = (fileNumber: number) => `index-${String(fileNumber).padStart(4, "0")}.jsonl`;
export const getEntryPagePath = (pageNumber: number) => `entries/page-${String(pageNumber).padStart(4, "0")}.json`;
export const getEventPath = (eventId: string) => `events/${eventId}.json`;
export const getHotkeyPath = (hotkey: string) => `hotkeys/${hotkey}.json`;
export const getPoolPath = (poolId: string) => `${POOLS_PATH}/${poolId}.json`;
export const getReportPath = (digest: string) => `reports/${digest.slice(0, 2)}/${digest}.json`;
export const getClipPath = (digest: string) => `media/${digest.slice(0, 2)}/${digest}.mp4`;
export const getTracePath = (digest: string) => `traces/${digest.slice(0, 2)}/${digest}.bin`;

/** The dataset that stores a mirror's content-addressed files once the previous one is full. The mirror is volume 1. */
export const getVolumeName = (dataset: string, volumeNumber: number) => `${dataset}-volume-${volumeNumber}`;

/** Lists the clip and trace files that `unit` references. */
export function listUnitFiles(unit: Record<string, unknown>): { field: string; digest: string; path: string }[] {
  return Object.entries(unit).flatMap(([field, digest]) => {
    const getPath = field.endsWith("video") ? getClipPath : field.endsWith("trace") ? getTracePath : undefined;
    return getPath && typeof digest === "string" ? [{ field, digest, path: getPath(digest) }] : [];
  });
}

const PUBLISHED_PATH_PATTERN =
  /^((manifest|head|queue|champions|running)\.json|index-\d+\.jsonl|(events|entries|hotkeys|pools)\/[\w-]+\.json|(reports|media|traces)\/[0-9a-f]{2}\/[0-9a-f]{64}\.(json|mp4|bin))$/;

/** Whether `path` is part of the store layout. Other files in a store directory are never published. */
export function isPublishedPath(path: string): boolean {
  return PUBLISHED_PATH_PATTERN.test(path);
}

/** A content-addressed file is immutable. */
export function isContentAddressed(path: string): boolean {
  return /^(reports|media|traces)\//.test(path);
}
