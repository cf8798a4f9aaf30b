import { statSync } from "node:fs";
import { basename } from "node:path/posix";
import { InputError } from "../../base/faults.ts";
import { isDirectory, isZip, listDirectory, openZip, type UploadFile } from "../files.ts";
import { createItemParsers, type ExportItem, listTopLevelItems, type ParsedItem, parsePlainItem } from "./formats.ts";

export type LmsName = keyof Awaited<ReturnType<typeof createItemParsers>> | "plain";

/** All files that one entrant uploaded. */
export interface Upload extends ParsedItem {
  /** The upload's file or directory name in the export. */
  source: string;
  modifiedMs: number;
}

export interface ExportOptions {
  path: string;
  /** File names that identify a directory as an entry. */
  entryFiles: string[];
  /** The learning management system (LMS) that wrote the export. By default, detected from the item names. */
  lms?: LmsName | undefined;
}

export interface LmsExport extends Disposable {
  uploads: Upload[];
  /** Names of top-level items that belong to no entrant. */
  ignored: string[];
}

const MAX_EXPORT_FILE_COUNT = 1_000_000;

/** Opens an LMS export (a directory or one zip) and groups its files by entrant, without extracting them. */
export async function openExport(options: ExportOptions): Promise<LmsExport> {
  const { path, entryFiles } = options;
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new InputError(`${path} does not exist`);
  using disposables = new DisposableStack();
  const listZip = async (location: string | Buffer, name: string) =>
    disposables.use(await openZip(location, { name, maxFileCount: MAX_EXPORT_FILE_COUNT, Fault: InputError })).files;

  /** Descends through wrapper directories and zips to the per-entrant items. Undefined if `items` are one upload. */
  async function findExportRoot(items: ExportItem[]): Promise<ExportItem[] | undefined> {
    if (items.some(({ name }) => entryFiles.includes(name))) return undefined;
    const parsers = Object.values(await createItemParsers(items, entryFiles));
    if (items.some((item) => parsers.some((parse) => parse(item)))) return items;
    const candidates = items.filter((item) => parsePlainItem(item));
    const mayContainEntry = (file: UploadFile) => isZip(file) || entryFiles.includes(basename(file.path));
    if (candidates.length > 1)
      return candidates.filter(({ files }) => files.some(mayContainEntry)).length > 1 ? items : undefined;
    const [candidate] = candidates;
    if (candidate?.name.endsWith("/")) return findExportRoot(listTopLevelItems(candidate.files));
    const { location, unreadableReason } = candidate?.files[0] ?? {};
    if (!candidate || !location || unreadableReason || !isZip({ path: candidate.name })) return undefined;
    // An unreadable zip is treated as one entrant's upload, so the import records it as broken with the reason.
    const files = await listZip(location, candidate.name).catch(() => []);
    return findExportRoot(listTopLevelItems(files));
  }

  const topLevelItems = listTopLevelItems(
    stats.isDirectory() ? listDirectory(path, MAX_EXPORT_FILE_COUNT) : await listZip(path, path),
  );
  const entryFile = topLevelItems.find(({ name }) => entryFiles.includes(name));
  if (entryFile)
    throw new InputError(`${path} contains ${entryFile.name}, so it is a single entry; pass its parent directory`);
  const grouped = await groupByEntrant((await findExportRoot(topLevelItems)) ?? topLevelItems, options);
  if (grouped.uploads.length === 0) throw new InputError(`${path} contains no directory or zip to import`);
  const movedDisposables = disposables.move();
  return { ...grouped, [Symbol.dispose]: () => movedDisposables.dispose() };
}

async function groupByEntrant(items: ExportItem[], { entryFiles, lms }: ExportOptions) {
  // Tries parsers in descending order of match count, so a student's file name is not parsed as another LMS's format.
  const parsers = Object.entries(await createItemParsers(items, entryFiles))
    .filter(([name]) => name === (lms ?? name))
    .map(([, parse]) => ({ parse, count: items.filter((item) => parse(item)).length }))
    .sort((a, b) => b.count - a.count);
  const parsedItems: (ParsedItem & { source: string })[] = [];
  const ignored: string[] = [];
  for (const item of items) {
    const parsedItem = parsers.map(({ parse }) => parse(item)).find(Boolean) ?? parsePlainItem(item);
    if (parsedItem) parsedItems.push({ ...parsedItem, source: item.name });
    else ignored.push(item.name);
  }
  if (!lms) rejectAmbiguousCanvasNames(parsedItems);
  return {
    uploads: [...Map.groupBy(parsedItems, (parsedItem) => parsedItem.entrantKey).values()].map(mergeItems),
    ignored,
  };
}

/** Rejects names like `cs_101_4021_ada.zip` and `cs_101_4022_bob.zip`, which parse as two files of Canvas user 101. */
function rejectAmbiguousCanvasNames(parsedItems: (ParsedItem & { source: string })[]): void {
  const zips = parsedItems.filter(
    ({ entrantKey, source }) => entrantKey.startsWith("canvas:") && isZip({ path: source }),
  );
  const byEntrant = [...Map.groupBy(zips, (parsedItem) => parsedItem.entrantKey).values()];
  const [first, second] = byEntrant.find((entrantZips) => entrantZips.length > 1) ?? [];
  if (!first || !second || byEntrant.length > zips.length / 2) return;
  throw new InputError(
    `${first.source} and ${second.source} are ambiguous: they may belong to one Canvas user or to two students; ` +
      "pass --from canvas or --from plain",
  );
}

function mergeItems(parsedItems: (ParsedItem & { source: string })[]): Upload {
  const [first, second] = parsedItems;
  if (second && !second.isPartial)
    throw new InputError(`${first!.source} and ${second.source} name the same entrant; remove or rename one`);
  const latestItem = parsedItems.reduce((latest, parsedItem) =>
    (parsedItem.attempt ?? "") > (latest.attempt ?? "") ? parsedItem : latest,
  );
  const parts = parsedItems.filter(({ attempt }) => attempt === latestItem.attempt);
  const files = parts.flatMap((part) => part.files).filter((file) => !isDirectory(file));
  return {
    ...latestItem,
    source: (parts.find((part) => part.files.length > 0) ?? latestItem).source,
    files,
    modifiedMs: files.reduce((maxMs, file) => Math.max(maxMs, file.modifiedMs), 0),
  };
}
