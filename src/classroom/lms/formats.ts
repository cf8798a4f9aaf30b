// Parsers for the file naming formats of learning management system (LMS) exports.
import { text } from "node:stream/consumers";
import { parse } from "yaml";
import { z } from "zod";
import { getErrorMessage, InputError } from "../../base/faults.ts";
import { parseInput } from "../../base/schema.ts";
import { formatBytes } from "../../base/text.ts";
import { getFilesUnder, type UploadFile } from "../files.ts";

/** A top-level file or directory of an export. */
export interface ExportItem {
  /** NFC-normalised, with a trailing `/` for a directory. */
  name: string;
  /** The file itself, or the directory's contents. */
  files: UploadFile[];
}

/** An export item attributed to an entrant. */
export interface ParsedItem {
  /** Unique per student, and stable across uploads. The student's hotkey is derived from it. */
  entrantKey: string;
  name: string;
  /** The student's id in the LMS. */
  id?: string | undefined;
  /** With their original names, without the LMS's prefix. */
  files: UploadFile[];
  /** True if the LMS can split one upload into several items. Otherwise an entrant may have only one item. */
  isPartial?: boolean;
  /** Sort key of the attempt, for exports that contain several attempts per entrant. */
  attempt?: string;
  submittedAt?: Date | undefined;
  isMarkedLate?: boolean;
}

export type ItemParser = (item: ExportItem) => ParsedItem | undefined;

const MOODLE_PATTERN = /^(?<owner>.+?)_assignsubmission_(?<plugin>[a-z]+)_?(?<file>.*)$/su;
const BLACKBOARD_PATTERN = /^(?<owner>.+?)_attempt_(?<attempt>\d{4}(?:-\d\d){5})(?:_(?<file>.+)|\.txt)$/su;
const CANVAS_PATTERN =
  /^(?:(?<owner>[\p{L}\p{M}\d_]+?)_)??(?<late>(?:LATE|late)_)?(?<id>\d+|anon_[a-zA-Z\d]{5})_(?:\d+_(?<file>[^/]+)|(?:text|link)\.html)$/u;
const ARCHIVE_EXTENSION = /\.(zip|7z|rar|tar|tgz|tar\.\w+)$/i;
const GRADESCOPE_INDEX = "submission_metadata.yml";
const MAX_INDEX_BYTES = 64 << 20;
const MAX_RECEIPT_BYTES = 1 << 20;

export const isArchive = (name: string) => ARCHIVE_EXTENSION.test(name);

/** Creates each LMS's parser for this export, most specific format first. */
export async function createItemParsers(items: ExportItem[], entryFiles: string[]) {
  return {
    gradescope: await createGradescopeParser(items),
    moodle: parseMoodleItem,
    blackboard: await createBlackboardParser(items),
    canvas: createCanvasParser(entryFiles),
  } satisfies Record<string, ItemParser>;
}

/** Parses a non-hidden directory or archive whose name is the entrant's name. */
export const parsePlainItem: ItemParser = ({ name, files }) => {
  const owner = name.endsWith("/")
    ? name.slice(0, -1)
    : isArchive(name)
      ? name.replace(ARCHIVE_EXTENSION, "")
      : undefined;
  return owner && !owner.startsWith(".") ? { entrantKey: `plain:${owner}`, name: owner, files } : undefined;
};

/** `Ada Byron_4021_assignsubmission_file_`, as a directory name or a file name prefix. */
const parseMoodleItem: ItemParser = (item) => {
  const { owner, plugin, file = "" } = MOODLE_PATTERN.exec(item.name)?.groups ?? {};
  if (!owner) return undefined;
  const [, name = owner, id] = /^(.+)_(\d+)$/s.exec(owner) ?? [];
  const files = plugin === "file" ? restoreOriginalName(item, file) : [];
  return { entrantKey: `moodle:${id ?? owner}`, name, id, files, isPartial: true };
};

/** `byronada_LATE_4021_977_entry.zip`, with the user's id and then the file's. */
function createCanvasParser(entryFiles: string[]): ItemParser {
  return (item) => {
    const { owner, late, id, file } = CANVAS_PATTERN.exec(item.name)?.groups ?? {};
    if (!id) return undefined;
    // Canvas appends `-N` to a file name that the student has uploaded before.
    const entryFileName = entryFiles.find((name) => name === file?.replace(/-\d+(?=\.\w+$)/, ""));
    const files = file ? restoreOriginalName(item, entryFileName ?? file) : [];
    // The name is part of the key, since `ada_2030_05_work.zip` and `bob_2030_05_work.zip` also match the pattern.
    return {
      entrantKey: `canvas:${owner ?? ""}:${id}`,
      name: owner ?? id,
      id,
      files,
      isPartial: true,
      isMarkedLate: Boolean(late),
    };
  };
}

/** `Task 1_abyron_attempt_2030-05-31-21-04-09_entry.zip`, with a receipt starting `Name: Ada Byron (abyron)`. */
async function createBlackboardParser(items: ExportItem[]): Promise<ItemParser> {
  const students = new Map<string, (string | undefined)[]>();
  for (const { name, files } of items) {
    const { owner, file } = BLACKBOARD_PATTERN.exec(name)?.groups ?? {};
    const receipt = files[0];
    if (!owner || file || !receipt || receipt.unreadableReason || receipt.size > MAX_RECEIPT_BYTES) continue;
    students.set(owner, /^[^:\n]*: *(.+) \((.+)\)/.exec(await text(receipt.read()))?.slice(1) ?? []);
  }
  return (item) => {
    const { owner, attempt = "", file } = BLACKBOARD_PATTERN.exec(item.name)?.groups ?? {};
    if (!owner) return undefined;
    const [name = owner, id] = students.get(owner) ?? [];
    return {
      entrantKey: `blackboard:${owner}`,
      name,
      id,
      files: file ? restoreOriginalName(item, file) : [],
      isPartial: true,
      attempt,
    };
  };
}

const gradescopeIndexSchema = z.record(
  z.string(),
  z.object({
    ":submitters": z
      .array(z.object({ ":name": z.string(), ":sid": z.string().nullish(), ":email": z.string().min(1) }))
      .min(1),
    ":created_at": z
      .string()
      .transform((time) => time.replace(" ", "T").replace(" ", ""))
      .pipe(z.iso.datetime({ offset: true }))
      .optional()
      .catch(undefined),
  }),
);

/** `submission_977/`, whose number changes with each upload. Only `GRADESCOPE_INDEX` maps it to its students. */
async function createGradescopeParser(items: ExportItem[]): Promise<ItemParser> {
  const file = items.find(({ name }) => name === GRADESCOPE_INDEX)?.files[0];
  if (!file) return () => undefined;
  if (file.unreadableReason) throw new InputError(`${GRADESCOPE_INDEX} ${file.unreadableReason}`);
  if (file.size > MAX_INDEX_BYTES)
    throw new InputError(
      `${GRADESCOPE_INDEX} is ${formatBytes(file.size)}; the limit is ${formatBytes(MAX_INDEX_BYTES)}`,
    );
  const index = new Map(Object.entries(parseInput(gradescopeIndexSchema, await readYaml(file), GRADESCOPE_INDEX)));
  return ({ name, files }) => {
    const submission = index.get(name.replace(/\/$/, ""));
    if (!submission) return undefined;
    const { ":submitters": team, ":created_at": time } = submission;
    return {
      entrantKey: `gradescope:${team.map((member) => member[":email"].toLowerCase()).sort()}`,
      name: team.map((member) => member[":name"]).join(", "),
      id: team.map((member) => member[":sid"] || member[":email"]).join(", "),
      files,
      submittedAt: time === undefined ? undefined : new Date(time),
    };
  };
}

async function readYaml(file: UploadFile): Promise<unknown> {
  const source = await text(file.read());
  try {
    // The failsafe schema parses every scalar as a string, which preserves leading zeros in ids.
    return parse(source, { schema: "failsafe", logLevel: "error", maxAliasCount: -1 });
  } catch (error) {
    throw new InputError(`${file.path} is not YAML: ${getErrorMessage(error).split("\n")[0]}`);
  }
}

function restoreOriginalName({ name, files }: ExportItem, originalName: string): UploadFile[] {
  if (!name.endsWith("/")) return files.map((file) => ({ ...file, path: originalName }));
  return originalName === "/" ? files : files.map((file) => ({ ...file, path: originalName + file.path }));
}

/** Groups `files` by their first path component, sorted by name. */
export function listTopLevelItems(files: UploadFile[]): ExportItem[] {
  const groups = Map.groupBy(files, ({ path }) => /^[^/]*\/?/.exec(path)![0]);
  return [...groups]
    .map(([name, groupFiles]) => ({
      name: name.normalize(),
      files: name.endsWith("/") ? getFilesUnder(groupFiles, name) : groupFiles,
    }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}
