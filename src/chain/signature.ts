import { createPrivateKey, createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import { createRequire } from "node:module";
import { decodeAddress, encodeAddress } from "./address.ts";
import type { Signer } from "./chain.ts";

/** Loaded on first use: a local arena signs with Ed25519, which Node has built in. */
const loadSr25519 = (): typeof import("@scure/sr25519") => createRequire(import.meta.url)("@scure/sr25519");

const ED25519_PKCS8_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");

export function createEd25519Signer(seed: Uint8Array): Signer {
  const key = createPrivateKey({ key: Buffer.concat([ED25519_PKCS8_PREFIX, seed]), format: "der", type: "pkcs8" });
  const publicKey = Buffer.from(key.export({ format: "jwk" }).x!, "base64url");
  return { address: encodeAddress(publicKey), scheme: "ed25519", sign: (message) => sign(null, message, key) };
}

/** `secret` is a 32-byte seed or the 64-byte secret key expanded from one. */
export function createSr25519Signer(secret: Uint8Array): Signer {
  const library = loadSr25519();
  const key = secret.length === 32 ? library.secretFromSeed(secret) : secret;
  // The nonce is derived from the secret and the message, so zero entropy is safe and makes signatures deterministic.
  const zeroEntropy = new Uint8Array(32);
  return {
    address: encodeAddress(library.getPublicKey(key)),
    scheme: "sr25519",
    sign: (message) => library.sign(key, message, zeroEntropy),
  };
}

/** Returns false, without throwing, for a malformed `address` or `signature`. */
export function verifySignature(address: string, message: Uint8Array, signature: Uint8Array): boolean {
  const key = getVerificationKey(address);
  if (!key || signature.length !== 64) return false;
  // Schnorrkel sets the top bit of its signatures, which is clear in every Ed25519 one.
  if (signature[63]! < 0x80) return verify(null, message, key.ed25519, signature);
  const library = loadSr25519();
  try {
    return library.verify(message, signature, key.bytes);
  } catch {
    // `verify` throws if the bytes do not encode a curve point.
    return false;
  }
}

/** A single-entry cache, since all of a store's records have the same signer. */
let cachedKey: { address: string; bytes: Uint8Array; ed25519: KeyObject } | undefined;

function getVerificationKey(address: string): typeof cachedKey {
  if (cachedKey?.address === address) return cachedKey;
  const bytes = decodeAddress(address);
  if (!bytes) return undefined;
  const x = Buffer.from(bytes).toString("base64url");
  cachedKey = { address, bytes, ed25519: createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x }, format: "jwk" }) };
  return cachedKey;
}
