import { hash } from "node:crypto";
import { base58 } from "@scure/base";

/** Bittensor's SS58 network prefix. */
const SS58_PREFIX = 42;

export function encodeAddress(publicKey: Uint8Array): string {
  const body = Buffer.from([SS58_PREFIX, ...publicKey]);
  const checksum = hash("blake2b512", Buffer.concat([Buffer.from("SS58PRE"), body]), "buffer").subarray(0, 2);
  return base58.encode(Buffer.concat([body, checksum]));
}

/** Returns the public key, or undefined if `address` is not a valid Bittensor address. */
export function decodeAddress(address: string): Uint8Array | undefined {
  if (!/^5[1-9A-HJ-NP-Za-km-z]{47}$/.test(address)) return undefined;
  const publicKey = base58.decode(address).subarray(1, 33);
  return encodeAddress(publicKey) === address ? publicKey : undefined;
}

export function isAddress(text: string): boolean {
  return decodeAddress(text) !== undefined;
}
