import type { z } from "zod";
import { hasValidSignature } from "../../arena/record-signature.ts";
import { InputError } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import { formatPrettyJson } from "../../records/json.ts";
import { MANIFEST_PATH } from "../../records/layout.ts";
import { parseRecord, type StoreReader } from "../../records/reader.ts";
import { FORMAT_VERSION, type Manifest, manifestSchema } from "../../records/schemas.ts";
import { assertRecord } from "../findings.ts";

export type SigningIdentity = Pick<Manifest, "signer" | "competition">;

/** `text` is the JSON content of `path`, or one line of it. */
export function checkSignature(
  { signer, competition }: SigningIdentity,
  path: string,
  text: string,
  location = path,
): void {
  const isValid = hasValidSignature({ signer, competition }, path, JSON.parse(text));
  assertRecord(isValid, location, `the signature is invalid for signer ${signer}`);
}

/** Undefined if `path` is missing. Requires canonical bytes, since JSON parsers differ on, e.g., duplicate keys. */
export async function readCanonicalFile<Schema extends z.ZodType>(store: StoreReader, path: string, schema: Schema) {
  const text = (await store.bytes(path))?.toString();
  if (text === undefined) return undefined;
  const value = parseRecord(schema, text, path);
  assertRecord(
    isSerializedBy(formatPrettyJson, text),
    path,
    "the file's bytes differ from its canonical JSON serialisation",
  );
  return { value, text };
}

export function isSerializedBy(serialize: (value: unknown) => string, text: string): boolean {
  try {
    return serialize(JSON.parse(text)) === text;
  } catch {
    // `serialize` throws on, for example, a number that overflows to Infinity.
    return false;
  }
}

export async function readSignedFile<Schema extends z.ZodType>(
  store: StoreReader,
  identity: SigningIdentity,
  path: string,
  schema: Schema,
) {
  const file = await readCanonicalFile(store, path, schema);
  if (file) checkSignature(identity, path, file.text);
  return file?.value;
}

/** Undefined for a store that Attune wrote, whose manifest, if it has one, contains only `schema`. */
export async function readManifest(store: StoreReader): Promise<Manifest | undefined> {
  const rawManifest = await store.json(MANIFEST_PATH, manifestSchema.pick({}).loose());
  if (!rawManifest || !("format" in rawManifest || "signer" in rawManifest)) return undefined;
  if (typeof rawManifest.format === "number" && rawManifest.format > FORMAT_VERSION) {
    throw new InputError(
      `${MANIFEST_PATH} has format ${rawManifest.format}, exceeding the supported format ${FORMAT_VERSION}; upgrade Tiltyard`,
    );
  }
  const { value, text } = (await readCanonicalFile(store, MANIFEST_PATH, manifestSchema))!;
  checkSignature(value, MANIFEST_PATH, text);
  return value;
}

/** Reads `path` and checks it against `digest`. `referrer` identifies the referencing record in errors. */
export async function readByDigest(
  store: StoreReader,
  path: string,
  digest: string,
  referrer: string,
): Promise<Buffer> {
  const bytes = await store.bytes(path);
  assertRecord(bytes, path, `the file is missing, but ${referrer} references it`);
  assertRecord(computeSha256(bytes) === digest, path, `the file's SHA-256 differs from the digest in ${referrer}`);
  return bytes;
}
