import { computeSha256 } from "../base/hash.ts";
import { formatCanonicalJson } from "./json.ts";
import { FORMAT_VERSION } from "./schemas.ts";

export interface RecordSigner {
  readonly address: string;
  sign(message: Uint8Array): Uint8Array;
}

/** Domain-separated by `competition` and `path`, so a signature is invalid for another file or a transaction. */
export function buildSignedMessage(competition: string, path: string, value: object): Uint8Array {
  const bodyDigest = computeSha256(formatCanonicalJson({ ...value, signature: undefined }));
  return Buffer.from(`tiltyard/records/${FORMAT_VERSION}|${competition}|${path}|${bodyDigest}`);
}

export function signRecord<Value extends object>(
  signer: RecordSigner,
  competition: string,
  path: string,
  value: Value,
) {
  return {
    ...value,
    signature: Buffer.from(signer.sign(buildSignedMessage(competition, path, value))).toString("hex"),
  };
}
