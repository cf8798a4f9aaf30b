import { z } from "zod";
import { getErrorMessage, InputError } from "../base/faults.ts";
import { parseInput } from "../base/schema.ts";
import { formatBytes, readUserText } from "../base/text.ts";

export interface Document {
  id: string;
  genre: string;
  text: string;
}

const MAX_FILE_BYTES = 128 << 20;
/** Each document adds a few hundred bytes to a result file, which must stay within its read limit. */
const MAX_LINE_COUNT = 200_000;
const MAX_LABEL_LENGTH = 200;
/** The largest document that a byte-level model can score within the contract's 16 MiB response limit. */
export const MAX_DOCUMENT_BYTES = 512 << 10;

const labelSchema = z
  .union([z.string().min(1), z.int()], "expected a non-empty string or an integer")
  .transform(String)
  .refine((name) => name.length <= MAX_LABEL_LENGTH, `it exceeds ${MAX_LABEL_LENGTH} characters`);

const documentSchema = z.object({
  id: labelSchema,
  // Otherwise labels that differ only in normalisation or whitespace would be reported and sampled as two genres.
  genre: labelSchema.transform((name) => name.normalize().trim() || name),
  text: z
    .string()
    .min(1, "it is empty")
    .refine((text) => text.isWellFormed(), "it contains a lone surrogate, which cannot be encoded as UTF-8")
    .refine((text) => text === text.normalize("NFC"), "it is not in Unicode form NFC; normalise it")
    .refine((text) => Buffer.byteLength(text) <= MAX_DOCUMENT_BYTES, {
      error: `it exceeds ${formatBytes(MAX_DOCUMENT_BYTES)}; split it`,
    }),
});

/** Reads JSON Lines of `{id, genre, text}`. Blank lines and other keys are ignored. */
export async function readDocuments(path: string, expectedSamples?: number): Promise<Document[]> {
  const lines = (await readUserText(path, MAX_FILE_BYTES)).trimEnd().split(/\r\n?|\n/, MAX_LINE_COUNT + 1);
  if (lines.length > MAX_LINE_COUNT) throw new InputError(`${path} exceeds the limit of ${MAX_LINE_COUNT} lines`);
  const lineNumberById = new Map<string, number>();
  const documents: Document[] = [];
  for (const [lineIndex, line] of lines.entries()) {
    // Trimming also drops the byte-order marks of concatenated files.
    const trimmed = line.trim();
    if (!trimmed) continue;
    const location = `${path}, line ${lineIndex + 1}`;
    const document = parseInput(documentSchema, parseJsonLine(trimmed, location), location);
    const firstLineNumber = lineNumberById.get(document.id);
    if (firstLineNumber)
      throw new InputError(`${location}: the id "${document.id}" is already used on line ${firstLineNumber}`);
    lineNumberById.set(document.id, lineIndex + 1);
    documents.push(document);
  }
  if (!documents.length) throw new InputError(`${path} contains no documents`);
  if (expectedSamples !== undefined && documents.length !== expectedSamples)
    throw new InputError(`${path} contains ${documents.length} documents, but expected_samples is ${expectedSamples}`);
  return documents;
}

function parseJsonLine(line: string, location: string): unknown {
  const format = 'each line must be one JSON object, {"id": …, "genre": …, "text": …}';
  if (!line.startsWith("{")) throw new InputError(`${location}: ${format}`);
  try {
    return JSON.parse(line);
  } catch (error) {
    // JSON.parse's message may quote held-out text, so only its column is reported.
    const column = /column (\d+)/.exec(getErrorMessage(error))?.[1];
    throw new InputError(`${location}${column ? `, column ${column}` : ""}: not valid JSON; ${format}`);
  }
}
