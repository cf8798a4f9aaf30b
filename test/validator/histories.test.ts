// Runs the real step, database, duel and rules against in-memory fakes of the chain, hub, store and workers.
import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { pino } from "pino";
import { expect, test } from "vitest";
import { getArenaPaths, parseConfig } from "../../src/arena/config.ts";
import { HarnessFault } from "../../src/base/faults.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { sum } from "../../src/base/sum.ts";
import { createMetagraph } from "../../src/chain/rules.ts";
import { HubOutage } from "../../src/hub/hub.ts";
import { formatCommitment } from "../../src/ladder/commitment.ts";
import { getKingAfterEvent, summarizeEvent } from "../../src/records/summary.ts";
import { CompetitionState, computeCurrentWeights } from "../../src/validator/state/competition-state.ts";
import { Database } from "../../src/validator/state/database.ts";
import { runStep } from "../../src/validator/step.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toy, toyPlugin } from "../support/toy.ts";

const HOTKEYS = ["h0", "h1", "h2", "h3", "h4", "h5"];
/** Each model's skill, or its failure mode. */
const MODELS = [0, 0.5, 0.5, 1, "refused", "forfeits", "voids"];
const hotkey = fc.constantFrom(...HOTKEYS);
const action = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({
      commit: hotkey,
      repoOwner: fc.option(hotkey, { freq: 2 }),
      model: fc.nat(MODELS.length - 1),
    }),
  },
  fc.record({ hide: hotkey }),
  fc.record({ deregister: hotkey }),
  fc.record({ isHubDown: fc.boolean() }),
  fc.record({ workerFaultCount: fc.integer({ min: 1, max: 3 }) }),
  fc.record({ waitMs: fc.constantFrom(1000, 4_000_000) }),
);

function createSimulation(config, database) {
  const environment = { ms: 0, block: 0, isHubDown: false, workerFaultCount: 0, downloadedDigest: "" };
  const [commitmentsByHotkey, hiddenRepos, events] = [new Map(), new Set(), []];
  const uids = new Map(HOTKEYS.map((name, uid) => [name, uid]));
  const modelsByDigest = new Map(MODELS.map((model, index) => [computeSha256(String(index)), model]));
  const getRegistration = (name) => `${HOTKEYS.indexOf(name)}@0`;
  const getMetagraph = () =>
    createMetagraph([...uids].map(([name, uid]) => ({ hotkey: name, uid, registration: getRegistration(name) })));
  const noop = async () => {};
  const probe = async () => assert(!environment.isHubDown, new HubOutage("server", "down"));
  function executeJob({ kind, tree, artifact, units }) {
    const model = modelsByDigest.get(tree ?? artifact);
    if (kind === "admit") return model === "refused" ? { refused: "no" } : { artifact: tree, fingerprint: tree };
    if (model === "forfeits") return { forfeit: "no" };
    return units.map(({ roll }) => (model === "voids" ? { void: "no" } : { success: roll < model, error: null }));
  }
  const [{ terms, table }] = config.competitions;
  const context = {
    config,
    log: pino({ enabled: false }, { write() {} }),
    signal: new AbortController().signal,
    onProgress() {},
    clock: { nowMs: () => environment.ms, getMonotonicMs: () => environment.ms },
    watchdog: { recordProgress() {} },
    state: new CompetitionState(database, "toy", () => environment.ms),
    rulebook: { ...terms, competition: "toy", settings: table },
    competition: { ...toy, digest: async () => environment.downloadedDigest },
    blobs: { verifyTree: () => true, list: async () => [], putTree: async () => environment.downloadedDigest },
    workers: {
      slots: 1,
      async run({ input }) {
        if (environment.workerFaultCount-- > 0) throw new HarnessFault("a worker died");
        return { value: executeJob(input), workMs: 0 };
      },
    },
    chain: {
      listCommitments: async () => ({
        head: { number: environment.block },
        commitments: [...commitmentsByHotkey.values()].sort((a, b) => a.block - b.block),
      }),
      waitForHeadAfter: noop,
      getBlockHash: async (number) => `0x${computeSha256(String(number))}`,
      getGenesisHash: async () => "0x00",
      getHead: async () => ({ number: 0 }),
      getCommitmentRegistration: async (commitment) => getRegistration(commitment.hotkey),
      getMetagraph: async () => getMetagraph(),
    },
    hub: {
      probe,
      probeObjects: async () => "available",
      getUploaderHotkey: noop,
      listPublicFiles: ({ repo }) =>
        probe().then(() => (hiddenRepos.has(repo) ? "not-found" : [{ path: "skill.json" }])),
      download: async ({ revision }) =>
        Object.assign(environment, { downloadedDigest: computeSha256(String(Number(revision))) }),
    },
    store: {
      getHead: () => ({ seq: events.length }),
      publishEvent: async (_seq, event) => events.push(event),
      ...Object.fromEntries(
        ["Manifest", "Evidence", "Entries", "Queue", "Champions", "Running"].map((recordName) => [
          `publish${recordName}`,
          noop,
        ]),
      ),
    },
  };
  function applyAction({ commit, repoOwner, model, hide, deregister, waitMs = 0, ...faults }) {
    Object.assign(environment, faults, { ms: environment.ms + waitMs });
    hiddenRepos.add(`${hide}/entry`);
    uids.delete(deregister);
    if (!commit) return;
    const entry = {
      competition: "toy",
      repo: `${repoOwner ?? commit}/entry`,
      revision: String(model).padStart(40, "0"),
      digest: computeSha256(String(model)),
    };
    commitmentsByHotkey.set(commit, { hotkey: commit, block: ++environment.block, text: formatCommitment(entry) });
  }
  return { context, applyAction, events, uids, getMetagraph };
}

function checkInvariants({ context: { state, rulebook }, events, uids, getMetagraph }) {
  const entries = state.entries.listLatest(100);
  const { weights, burn } = computeCurrentWeights(state.database, [rulebook], getMetagraph());
  assert(Math.abs(sum(Object.values(weights)) + burn - 1) < 1e-12 && burn >= 0.7 - 1e-12, "weights sum to one");
  for (const paidHotkey of Object.keys(weights)) {
    assert(
      uids.has(paidHotkey) && entries.some((entry) => entry.hotkey === paidHotkey && entry.status === "crowned"),
      "only champions are paid",
    );
  }
  let king = null;
  for (const [index, event] of events.entries()) {
    assert.equal(event.kind === "genesis" ? undefined : event.king.key, king?.key, "each event names the current king");
    assert(event.block > (events[index - 1]?.block ?? 0), "the event counter increases");
    king = getKingAfterEvent(summarizeEvent(index + 1, event));
  }
  assert.equal(state.getKing()?.key, king?.key, "the database and the records name the same king");
  const entrantDigests = events
    .filter(({ kind }) => kind !== "vacate")
    .map((event) => (event.challenger ?? event.king).weights_sha256);
  assert.equal(new Set(entrantDigests).size, entrantDigests.length, "no entry is duelled twice");
  for (const hotkeyEntries of Map.groupBy(entries, (entry) => entry.hotkey).values()) {
    assert(
      sum(hotkeyEntries.map((entry) => entry.spent)) <= rulebook.submissions_per_hotkey,
      "no hotkey exceeds submissions_per_hotkey",
    );
  }
}

test("the ladder's invariants hold over 10,000 random histories", { timeout: 900_000 }, async () => {
  const directory = createFastTestDirectory();
  // Each step looks for the operator's requests there.
  mkdirSync(getArenaPaths(directory).state);
  const file = join(directory, "tiltyard.toml");
  const configs = [0, 900].flatMap((graceSeconds) =>
    [1, 2].map((maxSubmissionCount) =>
      parseConfig(
        {
          hub: { grace_seconds: graceSeconds },
          validator: { max_faults: 2 },
          // Two units cannot confirm a win, and the histories must contain dethronings.
          toy: { units: 2, rule: "margin", submissions_per_hotkey: maxSubmissionCount },
        },
        file,
        [toyPlugin],
      ),
    ),
  );
  const reachedStatuses = new Set();
  using database = new Database(":memory:", "write");
  const history = fc.asyncProperty(
    fc.nat(configs.length - 1),
    fc.array(action, { minLength: 2, maxLength: 9 }),
    async (index, actions) => {
      for (const table of ["lanes", "entries", "events", "journal"]) database.run(`DELETE FROM ${table}`);
      const simulation = createSimulation(configs[index], database);
      for (const nextAction of actions) {
        simulation.applyAction(nextAction);
        const { reason = "" } = await runStep(simulation.context);
        assert.doesNotMatch(reason, /bug/);
        checkInvariants(simulation);
      }
      for (const entry of simulation.context.state.entries.listLatest(100)) reachedStatuses.add(entry.status);
    },
  );
  await fc.assert(history, { seed: 7, numRuns: Number(process.env.HISTORIES ?? 10_000) });
  expect([...reachedStatuses].sort()).toEqual([
    "crowned",
    "duelled",
    "duplicate",
    "missing",
    "queued",
    "refused",
    "set-aside",
    "vacated",
    "void",
  ]);
});
