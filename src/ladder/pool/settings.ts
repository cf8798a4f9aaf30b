// A private pool's part of a competition's settings. `settings.private` reaches jobs, and is never published.
import { createHmac } from "node:crypto";
import { z } from "zod";
import { computeSha256, SHA256_HEX } from "../../base/hash.ts";
import type { Rulebook } from "../terms.ts";

const digest = z.string().regex(SHA256_HEX);
const contentSchema = z.strictObject({ bytes: z.int().min(1), sha256: digest });

export const poolDocumentSchema = contentSchema.extend({ genre: z.string() });
export type PoolDocument = z.output<typeof poolDocumentSchema>;

export const poolSettingsSchema = z.object({
  /** `id` is a salted digest. Only 0.1.0 published `bytes` and `sha256`, and it has no `pool_id`. */
  pool: z.array(contentSchema.partial().extend({ id: z.string(), genre: z.string() })),
  pool_id: digest.optional(),
  /** `documents` is keyed by `id`. */
  private: z.strictObject({ key: digest, documents: z.record(z.string(), contentSchema) }).optional(),
});
export type PoolSettings = z.output<typeof poolSettingsSchema>;

/** `key` and the result are hex. */
export function computeHmac(key: string, ...parts: (string | number)[]): string {
  return createHmac("sha256", Buffer.from(key, "hex")).update(JSON.stringify(parts)).digest("hex");
}

/** Depends on the set of documents and not on their order, so any backup of `secret` yields every later pool's key. */
export function derivePoolKey(secret: string, documents: PoolDocument[]): string {
  return computeHmac(secret, "key", ...documents.map(({ genre, sha256 }) => `${sha256}|${genre}`).sort());
}

export function computePoolId(key: string): string {
  return computeSha256(`tiltyard/pool/1|${key}`);
}

/** Sorts by salted digest, since the order of the operator's file could identify documents. */
export function createPoolSettings(key: string, documents: PoolDocument[]): Required<PoolSettings> {
  const saltedDocuments = [...Map.groupBy(documents, ({ genre, sha256 }) => `${sha256}|${genre}`).values()]
    .flatMap((copies) =>
      copies.map(({ genre, bytes, sha256 }, copyIndex) => ({
        id: computeHmac(key, "document", genre, bytes, sha256, copyIndex),
        genre,
        content: { bytes, sha256 },
      })),
    )
    .sort((a, b) => (a.id < b.id ? -1 : 1));
  return {
    pool: saltedDocuments.map(({ id, genre }) => ({ id, genre })),
    pool_id: computePoolId(key),
    private: { key, documents: Object.fromEntries(saltedDocuments.map(({ id, content }) => [id, content])) },
  };
}

/** Undefined for a competition without a pool. `settings` must already be valid for its competition. */
export function getPoolSettings(settings: unknown): PoolSettings | undefined {
  return Array.isArray((settings as Partial<PoolSettings> | null)?.pool) ? (settings as PoolSettings) : undefined;
}

/** Undefined unless `settings` are the private settings of a pool. */
export function getPoolKey(settings: unknown): string | undefined {
  return getPoolSettings(settings)?.private?.key;
}

/** Empty for a competition without a pool, and for published settings that withhold the digests. */
export function listPoolDocuments(settings: unknown): PoolDocument[] {
  const poolSettings = getPoolSettings(settings);
  return (poolSettings?.pool ?? []).flatMap(({ id, genre, ...publishedContent }) => {
    const { bytes, sha256 } = poolSettings?.private?.documents[id] ?? publishedContent;
    return bytes && sha256 ? { genre, bytes, sha256 } : [];
  });
}

export function countSharedDocuments(documents: PoolDocument[], otherDocuments: PoolDocument[]): number {
  const otherDigests = new Set(otherDocuments.map(({ sha256 }) => sha256));
  return documents.filter(({ sha256 }) => otherDigests.has(sha256)).length;
}

export function toPublicRulebook(rulebook: Rulebook): Rulebook {
  if (getPoolKey(rulebook.settings) === undefined) return rulebook;
  const { private: _, ...settings } = rulebook.settings as PoolSettings;
  return { ...rulebook, settings };
}
