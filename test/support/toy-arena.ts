// An arena for the toy competition, with the real local chain, hub, database and store, and a fake clock.
import "./hub-token.ts";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { getArenaPaths, parseConfig } from "../../src/arena/config.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { BlobStore } from "../../src/blobs/store.ts";
import { openLocalChain } from "../../src/chain/local.ts";
import { createJobHandler } from "../../src/duel/jobs.ts";
import { openLocalHub } from "../../src/hub/local.ts";
import { formatCommitment } from "../../src/ladder/commitment.ts";
import { runLoop } from "../../src/validator/run.ts";
import { computeCurrentWeights, getRewardConfigs } from "../../src/validator/state/competition-state.ts";
import { runStep } from "../../src/validator/step.ts";
import { openValidator, type Validator } from "../../src/validator/validator.ts";
import { toy, toyPlugin } from "./toy.ts";

/** `overrides.competition` and `overrides.plugin` replace members of the toy competition and its plugin. */
export function createToyArena(directory, document = {}, overrides = {}) {
  const competition = Object.assign(Object.create(toy), overrides.competition);
  const plugin = { ...toyPlugin, ...overrides.plugin };
  const paths = getArenaPaths(directory);
  const chain = openLocalChain({ directory, seed: "toy" });
  const hub = openLocalHub({ directory });
  const blobs = new BlobStore(paths.blobs);
  const stopController = new AbortController();
  const clock = {
    ms: Date.parse("2030-01-01T00:00:00Z"),
    /** Steps the wall clock alone; `ms` advances both clocks. */
    wallOffsetMs: 0,
    nowMs: () => clock.ms + clock.wallOffsetMs,
    getMonotonicMs: () => clock.ms,
    async sleep(ms) {
      clock.ms += ms;
    },
  };
  let validator: Validator | undefined;

  const arena = {
    dir: directory,
    chain,
    hub,
    blobs,
    clock,
    stop: stopController,
    document,
    validatorHotkey: "validator",
    log: pino({ enabled: false }),
    /** Every job that has been run. */
    jobs: [],
    /** Called before each job. Tests replace it to inject faults. */
    beforeJob: async (_job) => {},
    getAddress: async (hotkey) => (await chain.loadSigner({ hotkey })).address,

    async upload(repo, entry, uploaderHotkey) {
      const uploadDirectory = join(directory, "uploads", repo);
      const text = JSON.stringify(entry);
      mkdirSync(uploadDirectory, { recursive: true });
      writeFileSync(join(uploadDirectory, "skill.json"), text);
      return {
        repo,
        revision: await hub.upload({ repo, directory: uploadDirectory, paths: ["skill.json"], uploaderHotkey }),
        digest: computeSha256(text),
      };
    },
    commit: async (hotkey, entry) =>
      chain.commit(await chain.loadSigner({ hotkey }), formatCommitment({ competition: "toy", ...entry })),
    async submit(hotkey, entry, repo = `${hotkey}/entry`) {
      const upload = await arena.upload(repo, entry);
      await arena.commit(hotkey, upload);
      await hub.publish(repo);
      return upload;
    },

    async open(): Promise<Validator> {
      if (validator) return validator;
      // Most tests need a verdict after exactly one round.
      const document = { ...arena.document, toy: { rule: "margin", ...arena.document.toy } };
      const config = parseConfig(document, join(directory, "tiltyard.toml"), [plugin]);
      const [{ terms, table }] = config.competitions;
      const handleJob = createJobHandler(async () => competition, { blobs, scratch: paths.scratch });
      const workers = {
        slots: 1,
        async run({ input }, control) {
          await arena.beforeJob(input);
          control.signal.throwIfAborted();
          arena.jobs.push(input);
          return JSON.parse(JSON.stringify(await handleJob(input, control)));
        },
        async [Symbol.asyncDispose]() {},
      };
      validator = await openValidator({
        config,
        chain,
        hub,
        blobs,
        clock,
        log: arena.log,
        signal: arena.stop.signal,
        onProgress() {},
        signer: await chain.loadSigner({ hotkey: arena.validatorHotkey }),
        createExecutors: async () => ({
          workers: (await arena.openWorkers?.()) ?? workers,
          competitions: [
            {
              competition,
              rulebook: { ...terms, competition: "toy", settings: await plugin.settings(table, { blobs }) },
            },
          ],
        }),
      });
      return validator;
    },
    /** Closes the validator; the next `open` creates a new one. */
    async restart() {
      await validator?.[Symbol.asyncDispose]();
      validator = undefined;
      arena.stop = new AbortController();
    },
    step: async () => runStep((await arena.open()).contexts[0]),
    drain: async () => runLoop(await arena.open(), { once: true }),

    get state() {
      return validator.contexts[0].state;
    },
    getStatuses: () =>
      arena.state.entries
        .listLatest(1000)
        .reverse()
        .map((entry) => entry.status),
    getKingRepo: () => arena.state.getKing()?.repo,
    async getWeights() {
      return computeCurrentWeights(validator.database, getRewardConfigs(validator.config), await chain.getMetagraph());
    },
    store: join(paths.records, "toy"),
    readPublished: (path) => JSON.parse(readFileSync(join(arena.store, path), "utf8")),
    readEvents() {
      const indexFileNames = readdirSync(arena.store).filter((name) => name.startsWith("index-"));
      const lines = indexFileNames.flatMap((name) =>
        readFileSync(join(arena.store, name), "utf8").split("\n").filter(Boolean),
      );
      return lines.map((line) => arena.readPublished(`events/${JSON.parse(line).event_id}.json`));
    },
    async [Symbol.asyncDispose]() {
      await arena.restart();
      await chain[Symbol.asyncDispose]();
    },
  };
  return arena;
}
