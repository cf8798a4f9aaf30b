// A synthetic babylm store: a sealed genesis, a duel with clear units and a sealed duel. It runs no sandbox.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { computeSha256 } from "../../src/base/hash.ts";
import { createDuelEvent } from "../../src/duel/event.ts";
import { CHECK_NAMES } from "../../src/grader/review/checks.ts";
import { buildReceipt } from "../../src/grader/review/receipt.ts";
import { computeGain } from "../../src/grader/scoring/metrics.ts";
import { sealUnits } from "../../src/ladder/decision/sealed-units.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { createUnitRecord } from "../../src/ladder/units.ts";
import { judge } from "../../src/ladder/verdict.ts";
import { openStoreWriter, publishCompetitions } from "../../src/records/writer.ts";
import { buildChampions, createContender, createSigner, validatorSigner } from "../records/season.ts";

export const KING_REASON = "the review is disabled";
export const CHALLENGER_REASON = "no reviewer is configured";
export const PAID_HOTKEY = createSigner("swapped").address;

const TIME = "2026-01-01T00:00:00Z";
const POOL_ID = computeSha256("pool key");
const POOL = Array.from({ length: 10 }, (_, index) => ({
  id: computeSha256(`document ${index}`),
  genre: index % 2 ? "speech" : "fiction",
}));
const RULEBOOK = { ...termsSchema.parse({}), competition: "babylm", settings: { pool: POOL, pool_id: POOL_ID } };
const RULES = {
  deal: () => [],
  failed: () => ({ bits: 0, error: null }),
  merit: (unit, outcome) => computeGain(outcome.bits / unit.bytes),
  weights: (units) => units.map((unit) => unit.bytes),
};

/** A challenger wins 7 of the 10 documents: it meets the margin, but the lead is not significant. */
function createEvent({ block, entry, king, isSealed }) {
  const kind = king ? "duel" : "genesis";
  const clearUnits = POOL.map(({ id, genre }, index) => {
    const unit = { unit_id: id, task: genre, bytes: 1000 };
    const challenger = king ? { bits: index < 7 ? 1370 : 1420, error: null } : undefined;
    const outcomes = { king: { bits: 1400, error: null }, challenger };
    return createUnitRecord(RULES, { round: 0, dealtUnit: unit, preparedUnit: unit, ...outcomes });
  });
  const input = { rules: RULES, rulebook: RULEBOOK, kind, seed: {}, units: clearUnits };
  const units = isSealed ? sealUnits(input).map(({ bytes, ...unit }) => unit) : clearUnits;
  const result = { ...judge({ ...input, units }), kind, units, forfeits: { king: null, challenger: null } };
  return createDuelEvent({ rulebook: RULEBOOK, block, seed: null, entry, king, startedAt: TIME }, result, {}, TIME);
}

function createReport(reviewerModel) {
  const findings = CHECK_NAMES.map((check) => ({ check, passed: true, source: "reviewer", reason: "Compliant" }));
  return {
    stages: [{ name: "review", seconds: 0, passed: true }],
    replay: { train_seconds: 1, limit_seconds: 60 },
    receipt: buildReceipt({
      reviewer: reviewerModel ? "anthropic" : "none",
      reviewer_model: reviewerModel,
      evidence: reviewerModel ? findings : [],
    }),
  };
}

export async function writeSealedStore(arena, { hasEntries = true } = {}) {
  const entries = [
    { status: "crowned", provisional: KING_REASON },
    { status: "duelled" },
    { status: "duelled", provisional: CHALLENGER_REASON },
    { status: "held", reason: "the control replay was inconclusive" },
    { status: "queued", report: createReport("some-model") },
  ].map((fields, index) => ({
    ...createContender(`team-${index + 1}/model`, index + 1),
    ...{ id: index + 1, reason: null, event_id: null, updated_at: TIME, report: createReport(null) },
    ...fields,
  }));
  const directory = join(arena, "records/babylm");
  const writer = await openStoreWriter(directory, { signer: validatorSigner, competition: "babylm" });

  async function publishManifest({ isRetired = false, hasFormula = true } = {}) {
    const rules = { ...RULEBOOK, formula: hasFormula ? RULEBOOK.formula : undefined };
    await writer.publishManifest({ rules: JSON.parse(JSON.stringify(rules)), rules_block: 1, chain: null, hub: null });
    const path = join(directory, "manifest.json");
    if (isRetired) writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path)), retired_pools: [POOL_ID] }));
  }

  await publishManifest();
  await publishCompetitions(join(arena, "records"), ["babylm"]);
  const events = entries
    .slice(0, 3)
    .map((entry, index) =>
      createEvent({ block: index + 1, entry, king: index === 0 ? null : entries[0], isSealed: index !== 1 }),
    );
  for (const [index, event] of events.entries()) {
    await writer.publishEvent(index + 1, event);
    entries[index].event_id = event.event_id;
  }
  if (hasEntries) await writer.publishEntries(entries);
  const champions = buildChampions({ rulebook: RULEBOOK, entries });
  champions.champions[0].paid_hotkey = PAID_HOTKEY;
  await writer.publishChampions(champions);
  await writer.publishRunning({
    ...{ event_id: null, kind: "duel", king: entries[0], challenger: entries[4], started_at: TIME, updated_at: TIME },
    ...{ phase: "evaluating", side: null, step: null, current: null, outcome: null },
    message: "progress on the private pool is not published",
    progress: { units: 0, demonstrations: 0, king: 0, challenger: 0 },
  });
  return { events, publishManifest };
}
