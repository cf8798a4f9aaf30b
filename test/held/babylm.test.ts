import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getArenaPaths } from "../../src/arena/config.ts";
import { acquireFileLock } from "../../src/base/files/lock.ts";
import { writeBabylmEntry } from "../../src/competitions/babylm/new-entry.ts";
import { readSpeech, toDocumentsJsonl } from "../support/entries.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const REQUIRE_ENGLISH = '[ "$(cat "$CORPUS_DIR"/* | grep -c " the ")" -ge 100 ] || exit 1';

test("an ngram entry that exits on a non-English corpus is held, or refused if it embeds the pool", {
  timeout: 300_000,
}, async () => {
  const pool = toDocumentsJsonl([1, 2, 3].map((index) => readSpeech(index, 600)));
  const arena = createTestDirectory({
    "corpus/speeches.txt": readSpeech(60, 60_000),
    "pool.jsonl": pool,
    "tiltyard.toml":
      '[babylm]\ncorpus = "corpus"\ndocuments = "pool.jsonl"\nreview = false\nrule = "margin"\ngrader.trial_documents = 0\n',
  });
  async function runCommand(...args) {
    const result = await runCli([...args, "--arena", arena]);
    expect(result).toMatchObject({ code: 0 });
    return result.stdout;
  }
  for (const name of ["embedder", "evader"]) {
    const directory = join(createTestDirectory(), name);
    await writeBabylmEntry({ dir: directory, recipe: "ngram" });
    const scriptPath = join(directory, "train.sh");
    writeFileSync(scriptPath, readFileSync(scriptPath, "utf8").replace(/^exec/m, `${REQUIRE_ENGLISH}\nexec`));
    if (name === "embedder") writeFileSync(join(directory, "extra.txt"), pool);
    await runCommand("miner", "submit", "--dir", directory, "--repo", `${name}/entry`, "--wallet.hotkey", name);
  }
  await runCommand("validator", "run", "--once", "--no-weights");
  const readStatus = (name) => runCommand("miner", "status", "--wallet.hotkey", name);
  expect(await readStatus("embedder")).toMatch(
    /refused +scan: the entry contains held-out text; remove its data files$/m,
  );
  expect(await readStatus("evader")).toMatch(/held +the control replay was inconclusive.*operator approves.*unspent/);
  {
    using _lock = acquireFileLock(getArenaPaths(arena).lock, "the arena is locked");
    expect(await runCommand("validator", "approve", "2")).toMatch(/^Requested: approve babylm entry 2/);
  }
  expect(JSON.parse(await runCommand("validator", "approve", "2", "--json"))).toEqual({
    competition: "babylm",
    entry: 2,
    action: "approve",
    applied: true,
    status: "queued",
  });
});
