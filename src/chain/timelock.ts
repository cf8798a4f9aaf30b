import { createCipheriv, hash, randomBytes } from "node:crypto";
import { bls12_381 as bls } from "@noble/curves/bls12-381.js";
import { bytesToNumberBE, numberToBytesBE, numberToBytesLE } from "@noble/curves/utils.js";

/** drand's quicknet. Its signature of a round is the decryption key for that round's timelocks. */
const QUICKNET = {
  publicKey:
    "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d106451" +
    "0d1fec758c921cc22b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a",
  domain: "BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_",
  genesisSeconds: 1_692_803_367,
  roundSeconds: 3,
};

export function computeDrandRound(unixSeconds: number): number {
  return Math.floor((unixSeconds - QUICKNET.genesisSeconds) / QUICKNET.roundSeconds);
}

interface Randomness {
  key: Uint8Array;
  sigma: Uint8Array;
  nonce: Uint8Array;
}

/**
 * Encrypts so that Subtensor can decrypt once drand has signed `round`: AES-256-GCM under a key sealed by
 * Boneh–Franklin identity-based encryption. The layout is that of the `encryptTimelock` crate, which no npm package writes.
 */
export function encryptTimelock(
  plaintext: Uint8Array,
  round: number,
  { key, sigma, nonce }: Randomness = { key: randomBytes(32), sigma: randomBytes(32), nonce: randomBytes(12) },
): Uint8Array {
  const identity = bls.G1.hashToCurve(hashParts(numberToBytesBE(round, 8)), { DST: QUICKNET.domain });
  const blinding = bls.fields.Fr.create(bytesToNumberBE(hashParts(sigma, key)));
  const sharedSecret = bls.pairing(identity, bls.G2.Point.fromHex(QUICKNET.publicKey).multiply(blinding));
  const coefficients = [sharedSecret.c0, sharedSecret.c1]
    .flatMap(({ c0, c1, c2 }) => [c0, c1, c2])
    .flatMap(({ c0, c1 }) => [c0, c1]);
  const cipher = createCipheriv("aes-256-gcm", key, nonce);
  const body = Buffer.concat([cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
  return Buffer.concat([
    bls.G2.Point.BASE.multiply(blinding).toBytes(),
    encodeWithLength(
      xorBytes(sigma, hashParts(...coefficients.map((coefficient) => numberToBytesLE(coefficient, 48)))),
    ),
    encodeWithLength(xorBytes(key, hashParts(sigma))),
    encodeWithLength(Buffer.concat([encodeWithLength(body), encodeWithLength(nonce)])),
    encodeWithLength(Buffer.from("AES_GCM_")),
  ]);
}

const hashParts = (...parts: Uint8Array[]) => hash("sha256", Buffer.concat(parts), "buffer");
const xorBytes = (a: Uint8Array, b: Uint8Array) => a.map((byte, index) => byte ^ b[index]!);
const encodeWithLength = (bytes: Uint8Array) => Buffer.concat([numberToBytesLE(bytes.length, 8), bytes]);
