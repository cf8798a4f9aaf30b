import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { babylmRules as rules } from "../../src/competitions/babylm/rules.ts";
import { playDuel } from "../../src/duel/duel.ts";
import { computeDuelIds, createDuelEvent } from "../../src/duel/event.ts";
import { createMemoryJournal } from "../../src/duel/journal.ts";
import { sealEvent } from "../../src/duel/seal.ts";
import { graderConfig } from "../../src/grader/config.ts";
import { computeSummaryCapacityBits } from "../../src/ladder/decision/summary.ts";
import { refOf } from "../../src/ladder/ids.ts";
import { assertPoolCanCrown } from "../../src/ladder/pool/min-size.ts";
import { decryptRows, encryptRows } from "../../src/ladder/pool/rows.ts";
import { createPoolSettings, derivePoolKey } from "../../src/ladder/pool/settings.ts";
import { MAX_ROUNDS } from "../../src/ladder/sequential-test.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { formatEvent } from "../../src/records/writer.ts";
import { ProgressReporter } from "../../src/validator/publishing/progress-report.ts";
import { checkEvent } from "../../src/verify/checks/event.ts";
import { Findings } from "../../src/verify/findings.ts";
import { revealEvent } from "../../src/verify/pool/retired.ts";

const KEY = "ab".repeat(32);
const TIMESTAMP = "2030-01-01T00:00:00Z";

const createDocuments = (count) =>
  Array.from({ length: count }, (_, index) => ({
    genre: `g${index % 2}`,
    bytes: 1000 + index,
    sha256: computeSha256(`${index}`),
  }));

function createRulebook(documentCount, documentsPerDuel, terms = {}) {
  const settings = {
    ...createPoolSettings(KEY, createDocuments(documentCount)),
    ...{ documents_per_duel: documentsPerDuel, corpus: KEY, public_documents: null, review: false },
    grader: graderConfig.parse({}),
  };
  return { ...termsSchema.parse(terms), competition: "babylm", settings };
}

/** The king scores 2 bits per byte, and the challenger `gain` fewer, plus or minus `noise`. */
async function playClearEvent(rulebook, gain, noise) {
  const createContender = (name) => ({
    ...refOf(`${name}/entry`, "0".repeat(40)),
    digest: KEY,
    hotkey: null,
    block: null,
  });
  const spec = {
    rulebook,
    block: 1,
    seed: null,
    entry: createContender("b"),
    king: createContender("a"),
    startedAt: TIMESTAMP,
  };
  const computeBits = (artifact, { bytes }) =>
    Math.round(bytes * (artifact === "king" ? 2 : 2 - gain + noise * Math.sin(bytes)));
  const runJob = async ({ input: { artifact, units } }) => ({
    value: units.map((unit) => ({ bits: computeBits(artifact, unit), error: null })),
    workMs: 0,
  });
  const result = await playDuel({
    rulebook,
    competition: { rules, batch: "all", needs: () => [] },
    workers: { slots: 1, run: runJob },
    journal: createMemoryJournal(),
    onProgress() {},
    artifacts: { king: "king", challenger: "challenger" },
    seed: { duelId: computeDuelIds(spec).duelId, entropy: null },
  });
  return createDuelEvent(spec, result, {}, TIMESTAMP);
}

const checkSealedEvent = (event) => checkEvent(event, rules, "event", new Findings());
const revealSealedEvent = (event, { settings }) =>
  revealEvent(
    rules,
    event,
    [{ pool_id: settings.pool_id, key: KEY, documents: createDocuments(settings.pool.length) }],
    "event",
  );

test("a sealed event has the clear event's verdict, verifies, and decrypts to its units", async () => {
  const roundCounts = new Set();
  const property = fc.asyncProperty(
    fc.integer({ min: -20, max: 100 }),
    fc.integer({ min: 0, max: 100 }),
    async (gain, noise) => {
      const rulebook = createRulebook(120, 30);
      const clearEvent = await playClearEvent(rulebook, gain / 1000, noise / 1000);
      expect(() => formatEvent(clearEvent)).toThrow("private settings");
      const event = JSON.parse(formatEvent(sealEvent(rules, clearEvent)));
      expect(event).toMatchObject({ dethroned: clearEvent.dethroned, verdict: { reason: clearEvent.verdict.reason } });
      expect(checkSealedEvent(event)).toBe(true);
      expect(revealSealedEvent(event, rulebook).units).toEqual(clearEvent.units);
      roundCounts.add(event.verdict.rounds);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 30 });
  expect(roundCounts.size).toBeGreaterThan(1);
});

test("verify rejects a verdict that contradicts the summary, and a summary that contradicts the rows", async () => {
  const rulebook = createRulebook(30, 30);
  const [win, loss] = [await playClearEvent(rulebook, 0.1, 0), await playClearEvent(rulebook, -0.1, 0)];
  const event = sealEvent(rules, win);
  expect(() => checkSealedEvent({ ...event, dethroned: false })).toThrow(
    "dethroned is false, but its summary gives true",
  );
  expect(() => checkSealedEvent({ ...event, sealed_rows: undefined })).toThrow("sealed_rows.length is absent");
  const forgedEvent = { ...event, sealed_rows: sealEvent(rules, loss).sealed_rows };
  expect(checkSealedEvent(forgedEvent)).toBe(true);
  expect(() => revealSealedEvent(forgedEvent, rulebook)).toThrow("but its decrypted rows give");
  expect(() => revealSealedEvent({ ...event, event_id: KEY }, rulebook)).toThrow("does not decrypt");
});

test("the rows' length does not depend on the outcomes, and another key does not decrypt them", () => {
  const encryptOutcome = (bits, error) =>
    encryptRows(KEY, "id", [
      { outcome: "challenger", king_bits: bits, king_error: error, challenger_bits: bits, challenger_error: error },
    ]);
  expect(encryptOutcome(8 * 2 ** 19, "unanswered")).toHaveLength(encryptOutcome(0, null).length);
  expect(decryptRows("cd".repeat(32), "id", encryptOutcome(0, null))).toBeUndefined();
});

test("keys and ids depend on the secret and not on the documents' order, and repeated documents get distinct ids", () => {
  const documents = [...createDocuments(5), ...createDocuments(2)];
  const listIds = (secret, list) => createPoolSettings(derivePoolKey(secret, list), list).pool.map(({ id }) => id);
  expect(listIds(KEY, documents.toReversed())).toEqual(listIds(KEY, documents));
  expect(new Set([...listIds(KEY, documents), ...listIds("cd".repeat(32), documents)]).size).toBe(14);
});

test("confirm refuses a pool that can never crown, and margin accepts it", () => {
  const checkPool = (...parameters) => assertPoolCanCrown(rules, createRulebook(...parameters));
  expect(() => checkPool(7, 160)).toThrow('set rule = "margin"');
  expect(() => checkPool(8, 4)).toThrow("can never crown");
  for (const parameters of [
    [8, 160],
    [9, 5],
    [40, 1],
    [1, 160, { rule: "margin" }],
  ])
    expect(() => checkPool(...parameters)).not.toThrow();
});

test("withheld progress publishes only a heartbeat, whatever the entry does", async () => {
  vi.useFakeTimers();
  using _timers = { [Symbol.dispose]: () => vi.useRealTimers() };
  const records = [];
  const context = {
    clock: { nowMs: Date.now, getMonotonicMs: Date.now },
    store: { publishRunning: async (record) => void records.push(record) },
    rulebook: {},
    onProgress() {},
  };
  const reporter = new ProgressReporter(context, refOf("a/b", "0".repeat(40)), undefined);
  reporter.withholdProgress();
  for (let done = 0; done < 70; done++) {
    reporter.onDuelProgress({
      stage: "evaluating",
      player: "king",
      done,
      total: 70,
      message: `${done}`,
      job: { done, total: 70 },
    });
    vi.advanceTimersByTime(1000);
  }
  await reporter.finish("done", "duelled");
  vi.advanceTimersByTime(60_000);
  const heartbeat = { ...records[0], updated_at: expect.any(String) };
  expect(records).toEqual([
    heartbeat,
    heartbeat,
    heartbeat,
    { ...heartbeat, phase: "done", outcome: "duelled", message: null },
  ]);
});

test("one default duel's summary, forfeits and end time have a capacity under 26 bytes", () => {
  const unit = { bytes: 1 };
  const meritRange = rules.merit(unit, { bits: 0 }) - rules.merit(unit, rules.failed(unit, ""));
  const summaryBits = computeSummaryCapacityBits({
    maxUnitCount: 160 * MAX_ROUNDS,
    meritRange,
    maxRoundCount: MAX_ROUNDS,
  });
  // The grader has fewer than 64 forfeit sentences. A forfeit's run is not work time, and a king's forfeit is repeated.
  const forfeitBits = 2 * Math.log2(64);
  const maxSeconds = termsSchema.parse({}).duel_seconds + 5 * graderConfig.parse({}).inference_timeout_seconds;
  expect(Math.ceil(summaryBits + forfeitBits + Math.log2(1000 * maxSeconds))).toBe(201);
});
