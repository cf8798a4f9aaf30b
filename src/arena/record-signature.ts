import { verifySignature } from "../chain/signature.ts";
import type { Manifest } from "../records/schemas.ts";
import { buildSignedMessage } from "../records/signing.ts";

/** Whether `record`, as parsed from `path` in the store, is signed by `signer`. */
export function hasValidSignature(
  { signer, competition }: Pick<Manifest, "signer" | "competition">,
  path: string,
  record: { signature?: unknown } | undefined,
): boolean {
  if (typeof record?.signature !== "string" || !/^[0-9a-f]{128}$/.test(record.signature)) return false;
  return verifySignature(signer, buildSignedMessage(competition, path, record), Buffer.from(record.signature, "hex"));
}
