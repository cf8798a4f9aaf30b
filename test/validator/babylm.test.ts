import { chmodSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseConfig } from "../../src/arena/config.ts";
import { writeBabylmEntry } from "../../src/competitions/babylm/new-entry.ts";
import { COMPETITIONS } from "../../src/competitions/registry.ts";
import { openArenaValidator } from "../../src/validator/open-arena.ts";
import { runLoop } from "../../src/validator/run.ts";
import { readSpeech, toDocumentsJsonl } from "../support/entries.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const GRADER_CONFIG = {
  control_seconds: 0,
  trial_documents: 0,
  audit_positions: 10,
  audit_total_positions: 10,
  causal_documents: 1,
  swapped_documents: 0,
  rescored_documents: 0,
};

function replaceInFile(path, pattern, replacement) {
  const text = readFileSync(path, "utf8");
  expect(text).toMatch(pattern);
  writeFileSync(path, text.replace(pattern, replacement));
}

test("the ngram king survives a truncated artifact, a truncated pool and a lower train_seconds", {
  timeout: 300_000,
}, async () => {
  const directory = createTestDirectory({
    "corpus/speeches.txt": readSpeech(60, 40_000),
    "pool.jsonl": toDocumentsJsonl([1, 2, 3].map((index) => readSpeech(index, 600))),
    "tiltyard.toml": '[babylm]\ncorpus = "corpus"\ndocuments = "pool.jsonl"\n',
  });
  const openValidator = (trainSeconds) => {
    const babylm = { corpus: "corpus", documents: "pool.jsonl", review: false, rule: "margin", grader: GRADER_CONFIG };
    const document = { work: { threads: 1 }, babylm: { ...babylm, train_seconds: trainSeconds } };
    const config = parseConfig(document, join(directory, "tiltyard.toml"), COMPETITIONS);
    return openArenaValidator(config, { signal: new AbortController().signal, onProgress() {} });
  };
  async function submitEntry(name, path, pattern, replacement) {
    const entryDirectory = join(createTestDirectory(), name);
    await writeBabylmEntry({ dir: entryDirectory, recipe: "ngram" });
    replaceInFile(join(entryDirectory, path), pattern, replacement);
    const flags = ["--arena", directory, "--dir", entryDirectory, "--repo", `${name}/entry`, "--wallet.hotkey", name];
    expect(await runCli(["miner", "submit", ...flags])).toMatchObject({ code: 0 });
  }

  {
    await using validator = await openValidator(60);
    const [{ state, blobs, competition, rulebook }] = validator.contexts;
    // Training takes over 2 s on any machine.
    await submitEntry("king", "train.sh", /^exec/m, "sleep 2\nexec");
    await runLoop(validator, { once: true });
    const model = (await blobs.list(state.getKing().artifact)).find(({ path }) => path.startsWith("output/"));
    for (const digest of [model.sha256, ...competition.pinned(rulebook.settings).blobs]) {
      const path = await blobs.path(digest);
      chmodSync(path, 0o644);
      truncateSync(path, 100);
    }
    await submitEntry("weak", "src/lm/ngram/model.ts", /ORDER = \d+/, "ORDER = 2");
    await runLoop(validator, { once: true });
    const [genesis, duel] = [state.getEvent(1), state.getEvent(2)];
    expect(duel).toMatchObject({ dethroned: false, king: { forfeit: null }, challenger: { forfeit: null } });
    expect(duel.scores.king.average).toBeCloseTo(genesis.scores.king.average, 6);
  }

  const readManifest = () => readFileSync(join(directory, "records/babylm/manifest.json"), "utf8");
  const manifest = readManifest();
  await expect(openValidator(1)).rejects.toThrow("the king, king/entry, fails under the new [babylm] settings (train");
  expect(readManifest()).toBe(manifest);
});
