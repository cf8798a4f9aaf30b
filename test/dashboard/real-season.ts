// A small season of both competitions, played by the real validator, sandbox and simulator.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { readConfig } from "../../src/arena/config.ts";
import { initArena } from "../../src/arena/init.ts";
import { createTemporaryDirectory } from "../../src/base/files/temporary-directory.ts";
import { COMPETITIONS, detectCompetition } from "../../src/competitions/registry.ts";
import { openDestination } from "../../src/miner/destination.ts";
import { submitEntry } from "../../src/miner/submit.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { openArenaValidator } from "../../src/validator/open-arena.ts";
import { runValidator } from "../../src/validator/run.ts";
import { createEntryFiles, FAST_GRADER_CONFIG, readSpeech, toDocumentsJsonl } from "../support/entries.ts";

/** Output of a refused entry. The page and a spreadsheet must treat it as plain text. */
export const MARKUP = '=1+1 <img src=x onerror="document.title=1"><script>document.title=1</script>';

export const HELD_OUT_TEXTS = [11, 12, 13, 14].map((index) => readSpeech(index, 600));

function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}

export async function playRealSeason(arena) {
  writeFiles(arena, {
    "corpus/speeches.txt": readSpeech(60, 20_000),
    "private.jsonl": toDocumentsJsonl(HELD_OUT_TEXTS),
    "public.jsonl": toDocumentsJsonl([21, 22].map((index) => readSpeech(index, 600))),
  });
  const { train_seconds, ...grader } = { ...FAST_GRADER_CONFIG, trial_documents: 2 };
  const data = { corpus: "corpus", documents: "private.jsonl", public_documents: "public.jsonl" };
  // `rule: "margin"`, because the tests expect one round and these unit counts cannot confirm a lead.
  const tables = {
    babylm: { ...data, train_seconds, review: false, grader, rule: "margin" },
    vector: { tasks: ["press_button", "place_block"], runs_per_task: 1, rule: "margin" },
  };
  const config = await readConfig(await initArena(arena, tables), COMPETITIONS);
  const abortController = new AbortController();
  await using validator = await openArenaValidator(config, { signal: abortController.signal, onProgress() {} });
  const entries = {
    "ada/uniform": createEntryFiles({ train: "echo nothing to learn" }),
    "bo/uniform-too": createEntryFiles({ train: "echo nor here" }),
    "cy/crashes": createEntryFiles({ train: "cat /submission/notes.md; exit 3", files: { "notes.md": MARKUP } }),
    "di/random": { "model.safetensors": createRandomWeights(1) },
    "ed/random-too": { "model.safetensors": createRandomWeights(2) },
  };
  for (const [repo, files] of Object.entries(entries)) {
    await using entry = await createTemporaryDirectory();
    writeFiles(entry.path, files);
    await using destination = await openDestination(config, detectCompetition(entry.path));
    await submitEntry({ ...destination, dir: entry.path, repo, wallet: { hotkey: repo.split("/")[0] } });
  }
  await runValidator(validator, { once: true, weights: true, onFatalError: (error) => abortController.abort(error) });
}
