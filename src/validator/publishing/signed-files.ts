import { readFile } from "node:fs/promises";
import { hasValidSignature } from "../../arena/record-signature.ts";
import { hasErrorCode } from "../../base/faults.ts";
import { formatCanonicalJson } from "../../records/json.ts";

export function isSignedBy(address: string, competition: string, path: string, text: string): boolean {
  const record = parseJson(text) as { signature?: unknown } | undefined;
  return hasValidSignature({ signer: address, competition }, path, record);
}

/** Undefined for invalid JSON, and for a number that overflows, which no record contains. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(formatCanonicalJson(JSON.parse(text)));
  } catch {
    return undefined;
  }
}

export function readIfExists(path: string): Promise<Buffer | undefined> {
  return readFile(path).catch((error) => {
    if (!hasErrorCode(error, "ENOENT")) throw error;
    return undefined;
  });
}
