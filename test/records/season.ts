// A synthetic season under the real rules. It runs no simulator, so each test can build its own.

import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { computeSha256 } from "../../src/base/hash.ts";
import { createEd25519Signer } from "../../src/chain/signature.ts";
import { vectorRules } from "../../src/competitions/vector/rules.ts";
import { computeDuelIds, createDuelEvent, createVacateEvent } from "../../src/duel/event.ts";
import { refOf } from "../../src/ladder/ids.ts";
import { places } from "../../src/ladder/rewards.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { createUnitRecord } from "../../src/ladder/units.ts";
import { judge } from "../../src/ladder/verdict.ts";
import { formatCanonicalJson, formatPrettyJson } from "../../src/records/json.ts";
import { getEventPath, getIndexFileNumber, getIndexPath } from "../../src/records/layout.ts";
import { formatTimestamp } from "../../src/records/schemas.ts";
import { signRecord } from "../../src/records/signing.ts";
import { summarizeEvent } from "../../src/records/summary.ts";
import { openStoreWriter, publishCompetitions } from "../../src/records/writer.ts";

export const createSigner = (name) => createEd25519Signer(Buffer.from(computeSha256(name), "hex"));
export const validatorSigner = createSigner("validator");

export function createRulebook({
  settings = { tasks: ["place_block", "drop_ball"], runs_per_task: 4 },
  ...terms
} = {}) {
  return { ...termsSchema.parse(terms), competition: "vector", settings: vectorRules.settings.parse(settings) };
}

export function createContender(repo, block) {
  const ref = refOf(repo, computeSha256(repo).slice(0, 40));
  return { ...ref, digest: computeSha256(`weights of ${repo}`), hotkey: createSigner(repo).address, block };
}

/** Each step is the next entrant's success rate, or "vacate". */
export const DEFAULT_STEPS = [0.25, 0.5, 0.25, "vacate", 0.5, 1];

/** `isSolved(skill, unitIndex)` decides each unit's success. `entrant` overrides fields of every entrant. */
export function createSeason({
  steps = DEFAULT_STEPS,
  rulebook = createRulebook(),
  files: hasFiles = true,
  isSolved = isSolvedByIndex,
  getBlockHash = computeFakeBlockHash,
  entrant: entrantOverrides,
} = {}) {
  const season = { rulebook, events: [], entries: [], blobs: new Map() };
  const addBlob = (text) => {
    if (hasFiles) season.blobs.set(computeSha256(text), text);
    return hasFiles ? computeSha256(text) : null;
  };
  let king = null;
  for (const [index, skill] of steps.entries()) {
    const time = formatTimestamp(new Date(Date.UTC(2026, 0, 1, index)));
    if (skill === "vacate") {
      season.events.push(createVacateEvent(rulebook, index + 1, king, "the Hub no longer shows it", time));
      Object.assign(king, { status: "vacated", reason: "the Hub no longer shows it" });
      king = null;
      continue;
    }
    const entrant = { ...createContender(`team-${index + 1}/policy`, 10 * (index + 1)), skill, ...entrantOverrides };
    const seed = { block: entrant.block + 1, hash: getBlockHash(entrant.block + 1) };
    const spec = { rulebook, block: index + 1, seed, entry: entrant, king, startedAt: time, rulesBlock: 1 };
    const event = createDuelEvent(spec, simulateDuel(spec, addBlob, isSolved), { version: "made-up" }, time);
    const isCrowned = !king || event.dethroned;
    const state = {
      status: isCrowned ? "crowned" : "duelled",
      reason: null,
      event_id: event.event_id,
      updated_at: time,
    };
    season.events.push(event);
    season.entries.push(Object.assign(entrant, state, { id: season.entries.length + 1, report: { skill } }));
    if (isCrowned) king = entrant;
  }
  return season;
}

function computeFakeBlockHash(block) {
  return `0x${computeSha256(`block ${block}`)}`;
}

function isSolvedByIndex(skill, unitIndex) {
  return unitIndex % 4 < 4 * skill;
}

function simulateDuel(spec, addBlob, isSolved) {
  const { rulebook, king, entry: entrant } = spec;
  const seed = { duelId: computeDuelIds(spec).duelId, entropy: spec.seed };
  const kind = king ? "duel" : "genesis";
  const units = [];
  for (let round = 0; ; round++) {
    for (const unit of vectorRules.deal({ ...seed, round }, rulebook.settings)) {
      const { unit_id, task, scene_seeds, demo_seeds } = unit;
      const name = `${unit_id} of ${spec.block}`;
      const seeds = { scene_seed: scene_seeds[0], demo_seed: demo_seeds[1] };
      const preparedUnit = {
        unit_id,
        task,
        ...seeds,
        prompt_sha256: computeSha256(name),
        demo_video: addBlob(`demonstration ${name}`),
      };
      const createOutcome = ({ repo, skill }) => {
        const [trace, video] = ["trace", "clip"].map((fileKind) => addBlob(`${fileKind} of ${repo} in ${name}`));
        return { success: isSolved(skill, units.length), steps: 40, trace, video, error: null };
      };
      const sides = { king: createOutcome(king ?? entrant), challenger: king ? createOutcome(entrant) : undefined };
      units.push(createUnitRecord(vectorRules, { round, dealtUnit: unit, preparedUnit, ...sides }));
    }
    const judgement = judge({ rules: vectorRules, rulebook, kind, seed, units });
    if (judgement.status !== "unsettled")
      return { ...judgement, kind, units, forfeits: { king: null, challenger: null } };
  }
}

export function buildChampions({ rulebook, entries }) {
  const crownings = entries
    .filter(({ status }) => status === "crowned" || status === "vacated")
    .map((entry) => ({ ...entry, vacated: entry.status === "vacated", crowned_at: entry.updated_at }));
  return {
    lane_share: rulebook.share,
    split: rulebook.split,
    champions: places(crownings.reverse(), rulebook, () => true),
  };
}

/** Publishes to `<arena>/records/vector` like a validator, and returns that directory, its writer and the head hash. */
export async function publishSeason(arena, season, signer = validatorSigner) {
  const directory = join(arena, "records/vector");
  const blobDirectory = join(arena, "blobs");
  mkdirSync(blobDirectory, { recursive: true });
  for (const [digest, text] of season.blobs) writeFileSync(join(blobDirectory, digest), text);
  const writer = await openStoreWriter(directory, { signer, competition: "vector" });
  const chain = { network: "local", netuid: null };
  await writer.publishManifest({ rules: season.rulebook, rules_block: 1, chain, hub: "local", ...season.manifest });
  await publishCompetitions(join(arena, "records"), ["vector"]);
  for (const [index, event] of season.events.entries()) {
    if (index >= writer.getHead().seq)
      await writer.publishEvent(index + 1, event, (digest) => join(blobDirectory, digest));
  }
  await writer.publishEntries(season.entries);
  await writer.publishQueue({ entries: season.entries.filter(({ status }) => status === "queued") });
  await writer.publishChampions(season.champions ?? buildChampions(season));
  return { dir: directory, writer, head: writer.getHead().hash };
}

/** Writes a long history without the writer's fsyncs. `publishSeason` can resume from it. */
export function writeHistory(arena, events) {
  const directory = join(arena, "records/vector");
  mkdirSync(join(directory, "events"), { recursive: true });
  let previousHash = null;
  for (const [eventIndex, event] of events.entries()) {
    const [text, indexFilePath] = [formatPrettyJson(event), getIndexPath(getIndexFileNumber(eventIndex + 1))];
    const fields = {
      ...summarizeEvent(eventIndex + 1, event),
      event_sha256: computeSha256(text),
      previous: previousHash,
    };
    const line = formatCanonicalJson(signRecord(validatorSigner, "vector", indexFilePath, fields));
    writeFileSync(join(directory, getEventPath(event.event_id)), text);
    appendFileSync(join(directory, indexFilePath), `${line}\n`);
    previousHash = computeSha256(line);
  }
  return directory;
}
