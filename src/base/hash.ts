import { createHash, hash } from "node:crypto";
import { createReadStream } from "node:fs";

/** Lowercase hex. Text is hashed as UTF-8. */
export function computeSha256(data: string | Uint8Array): string {
  return hash("sha256", data);
}

export async function computeFileSha256(path: string): Promise<string> {
  const digest = createHash("sha256");
  for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) digest.update(chunk);
  return digest.digest("hex");
}

export const SHA256_HEX = /^[0-9a-f]{64}$/;
