import { computeSha256 } from "../../base/hash.ts";
import type { Rules } from "../../ladder/competition.ts";
import { summarizeUnits } from "../../ladder/decision/sealed-units.ts";
import { decryptRows } from "../../ladder/pool/rows.ts";
import {
  computePoolId,
  countSharedDocuments,
  createPoolSettings,
  getPoolSettings,
  listPoolDocuments,
} from "../../ladder/pool/settings.ts";
import type { UnitRecord } from "../../ladder/units.ts";
import { judge } from "../../ladder/verdict.ts";
import { getEventPath, getPoolPath, MANIFEST_PATH } from "../../records/layout.ts";
import { type LadderEvent, type RetiredPool, retiredPoolSchema } from "../../records/schemas.ts";
import { checkRounds, describeSealedRows } from "../checks/event.ts";
import type { IndexLine } from "../checks/index-lines.ts";
import { readEvent, type VerificationContext } from "../checks/records.ts";
import { readSignedFile } from "../checks/signed-files.ts";
import { assertRecord, assertRecordEqual } from "../findings.ts";

/** Checks each retired pool's record, and the decrypted rows of its events among `lines`. Returns the records. */
export async function checkRetiredPools(context: VerificationContext, lines: IndexLine[]): Promise<RetiredPool[]> {
  const { store, manifest, rules, findings, signal, onProgress } = context;
  if (!manifest?.retired_pools || !rules) return [];
  const pools: RetiredPool[] = [];
  for (const poolId of manifest.retired_pools) {
    const path = getPoolPath(poolId);
    const pool = await readSignedFile(store, manifest, path, retiredPoolSchema);
    assertRecord(pool, path, `the file is missing, but ${MANIFEST_PATH} references it`);
    assertRecord(pool.pool_id === poolId && computePoolId(pool.key) === poolId, path, "key does not match pool_id");
    for (const [index, { text, bytes, sha256 }] of pool.documents.entries()) {
      const isValid = text === undefined || (computeSha256(text) === sha256 && Buffer.byteLength(text) === bytes);
      assertRecord(isValid, path, `documents.${index}.text does not match its sha256 and bytes`);
    }
    pools.push(pool);
  }
  const livePoolId = getPoolSettings(manifest.rules.settings)?.pool_id;
  assertRecord(!pools.some((pool) => pool.pool_id === livePoolId), MANIFEST_PATH, "its rules name a retired pool");

  let revealedEventCount = 0;
  for (const [index, line] of lines.entries()) {
    signal.throwIfAborted();
    onProgress({ stage: "checking retired pools", done: index, total: lines.length });
    const location = getEventPath(line.summary.event_id);
    const event = revealEvent(rules, await readEvent(store, line), pools, location);
    if (!event) continue;
    const documents = listPoolDocuments(event.rules.settings);
    for (const pool of pools)
      assertRecord(
        line.summary.seq <= pool.seq || countSharedDocuments(documents, pool.documents) === 0,
        location,
        `it was played on documents of pool ${pool.pool_id}, which was retired after event ${pool.seq}`,
      );
    if (event.sealed_rows !== undefined) revealedEventCount++;
  }
  for (const pool of pools) findings.notChecked.delete(describeSealedRows(pool.pool_id));
  findings.checked.add(
    `the keys of retired pools, and the rows of their ${revealedEventCount} sealed events against the summaries`,
  );
  return pools;
}

/**
 * Returns a checked event with its private settings and decrypted units, or unchanged if it is not sealed. Undefined if
 * its pool is not among `pools`, or its settings are unsupported.
 */
export function revealEvent(
  rules: Rules,
  event: LadderEvent,
  pools: RetiredPool[],
  location: string,
): LadderEvent | undefined {
  const publicSettings = getPoolSettings(rules.settings.safeParse(event.rules.settings).data);
  if (publicSettings?.pool_id === undefined) return publicSettings && event;
  const pool = pools.find(({ pool_id: poolId }) => poolId === publicSettings.pool_id);
  if (!pool) return undefined;
  const settings = { ...publicSettings, ...createPoolSettings(pool.key, pool.documents) };
  assertRecordEqual(location, "the retired pool gives", publicSettings.pool, settings.pool, "rules.settings.pool");
  const rows = decryptRows(pool.key, event.event_id, event.sealed_rows!);
  assertRecord(rows?.length === event.units.length, location, "sealed_rows does not decrypt to one row for each unit");

  const seed = { duelId: event.duel_id!, entropy: event.seed };
  const dealtUnits = Array.from({ length: event.verdict!.rounds }, (_, round) =>
    rules.deal({ ...seed, round }, settings),
  ).flat();
  const units = (event.units as UnitRecord[]).map(({ sealed: _sealed, summary: _summary, ...unit }, index) => ({
    ...unit,
    ...dealtUnits[index],
    ...rows[index],
  })) as UnitRecord[];
  const rulebook = { ...event.rules, settings };
  const input = { rules, rulebook, kind: event.challenger ? "duel" : "genesis", seed, units } as const;
  assertRecordEqual(location, "its decrypted rows give", event.units.at(-1)?.summary, summarizeUnits(input), "summary");
  // The published scores and verdict are rounded, and were checked against the summary.
  const { scores, verdict } = judge(input);
  const revealedEvent = { ...event, rules: rulebook, units, scores, verdict };
  checkRounds(revealedEvent, rules, settings, location);
  return revealedEvent;
}
