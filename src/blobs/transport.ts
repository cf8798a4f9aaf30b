// TLS settings and token handling shared by the blob server and its clients.
import { createHash, randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { hasErrorCode, InputError } from "../base/faults.ts";
import { readUserText } from "../base/text.ts";

const MIN_TOKEN_LENGTH = 32;

/**
 * TLS with a pre-shared key derived from the token: both peers authenticate without sending the token or needing a
 * certificate. TLS 1.3 is disabled because its cipher suites would also accept a server that has only a certificate.
 */
export const TLS_PSK_OPTIONS = { ciphers: "ECDHE-PSK-CHACHA20-POLY1305", maxVersion: "TLSv1.2" } as const;

/** A smaller file is sent from one buffer, and uploaded without a preceding HEAD request. */
export const STREAMING_THRESHOLD_BYTES = 1 << 20;

export function derivePreSharedKey(token: string): Buffer {
  return createHash("sha256").update(`tiltyard worker key ${token}`).digest();
}

export function checkToken(text: string, source: string): string {
  const token = text.trim();
  if (token.length >= MIN_TOKEN_LENGTH && !/\s/.test(token)) return token;
  throw new InputError(
    `${source} must contain only the worker token: at least ${MIN_TOKEN_LENGTH} characters, without whitespace`,
  );
}

export async function readToken(path: string): Promise<string> {
  return checkToken(await readUserText(path, 4096), path);
}

/** Reads the token at `path`, generating it first if the file does not exist. */
export async function ensureToken(path: string): Promise<string> {
  try {
    await writeFile(path, `${randomBytes(32).toString("hex")}\n`, { flag: "wx", mode: 0o600, flush: true });
  } catch (error) {
    if (!hasErrorCode(error, "EEXIST")) throw error;
  }
  return readToken(path);
}
