import { isUtf8 } from "node:buffer";
import type { ChainCommitment } from "./chain.ts";
import { encodeCommitment } from "./rules.ts";

/** polkadot-api's representation of `value`: a number for `Raw1`, hex for other `RawN`, and bytes for `BigRaw`. */
interface CommitmentField {
  type: string;
  value: unknown;
}

export interface Registration {
  block: number;
  info: CommitmentField[];
}

/** Uses `RawN` for 2 to 128 bytes, as the Bittensor SDK does, so that validators built on the SDK can read it. */
export function encodeField(text: string): CommitmentField {
  const bytes = encodeCommitment(text);
  if (bytes.length < 2 || bytes.length > 128) return { type: "BigRaw", value: bytes };
  return { type: `Raw${bytes.length}`, value: `0x${Buffer.from(bytes).toString("hex")}` };
}

/** Undefined unless the first field is UTF-8 text. */
export function decodeCommitment(hotkey: string, registration: Registration | undefined): ChainCommitment | undefined {
  const bytes = registration?.info[0] && decodeField(registration.info[0]);
  return bytes && isUtf8(bytes) ? { hotkey, block: registration.block, text: bytes.toString() } : undefined;
}

function decodeField({ type, value }: CommitmentField): Buffer | undefined {
  if (type === "BigRaw") return Buffer.from(value as Uint8Array);
  if (type === "Raw1") return Buffer.from([value as number]);
  return /^Raw[1-9]/.test(type) ? Buffer.from((value as string).slice(2), "hex") : undefined;
}
