// A sealed event's per-unit outcomes: a JSON array, padded with spaces and encrypted with AES-256-GCM.
import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { z } from "zod";
import { SIDES, type UnitRecord } from "../units.ts";
import { computeHmac } from "./settings.ts";

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const BYTES_PER_ROW = 160;

const rowsSchema = z.array(z.looseObject({ outcome: z.enum([...SIDES, "tie"]) }));

/** A unit's `outcome`, and its `king_` and `challenger_` fields. */
export type Row = z.output<typeof rowsSchema>[number];

const deriveCipherKey = (poolKey: string) => Buffer.from(computeHmac(poolKey, "rows"), "hex");
const computePlaintextBytes = (unitCount: number) => "[]".length + unitCount * BYTES_PER_ROW;

export function computeSealedRowsLength(unitCount: number): number {
  return 4 * Math.ceil((NONCE_BYTES + computePlaintextBytes(unitCount) + TAG_BYTES) / 3);
}

export function pickRowFields(unit: Row): Row {
  const isRowField = (field: string) => SIDES.some((side) => field.startsWith(`${side}_`));
  return { outcome: unit.outcome, ...Object.fromEntries(Object.entries(unit).filter(([field]) => isRowField(field))) };
}

/** Returns the nonce, ciphertext and tag in base64. `eventId` is authenticated as associated data. */
export function encryptRows(poolKey: string, eventId: string, units: UnitRecord[]): string {
  const json = Buffer.from(JSON.stringify(units.map(pickRowFields)));
  const plaintext = Buffer.alloc(computePlaintextBytes(units.length), " ");
  if (json.copy(plaintext) < json.length) throw new Error(`the rows exceed ${BYTES_PER_ROW} bytes per unit`);
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, deriveCipherKey(poolKey), nonce).setAAD(Buffer.from(eventId));
  return Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]).toString("base64");
}

/** Undefined unless `sealedRows` contains rows that were encrypted under `poolKey` for `eventId`. */
export function decryptRows(poolKey: string, eventId: string, sealedRows: string): Row[] | undefined {
  const bytes = Buffer.from(sealedRows, "base64");
  try {
    const decipher = createDecipheriv(CIPHER, deriveCipherKey(poolKey), bytes.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAAD(Buffer.from(eventId)).setAuthTag(bytes.subarray(-TAG_BYTES));
    const plaintext = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
    return rowsSchema.parse(JSON.parse(plaintext.toString())).map(pickRowFields);
  } catch {
    return undefined;
  }
}
