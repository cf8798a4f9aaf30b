import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { writeBabylmEntry } from "../../src/competitions/babylm/new-entry.ts";
import { OFFICIAL_CORPUS_SHA256 } from "../../src/datasets/official-corpus.ts";
import { loadGraderConfig } from "../../src/grader/config.ts";
import { exportHarborTask } from "../../src/harbor/index.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const CORPUS = "the cat sat on the mat and the dog lay by the door\n".repeat(300);
const SECRET = "a zebra crossed the quiet road\n";
const toJsonLines = (...texts) =>
  texts.map((text, index) => `${JSON.stringify({ id: `d${index}`, genre: "g", text })}\n`).join("");
const readText = (...path) => readFileSync(join(...path), "utf8");

function createExportOptions(files = {}) {
  const fastConfig = { train_seconds: 30, control_seconds: 0, audit_positions: 20, audit_total_positions: 20 };
  const data = createTestDirectory({
    "corpus/a.txt": CORPUS,
    "heldout.jsonl": toJsonLines(SECRET, "the bird sang on the wall\n"),
    "validation.jsonl": toJsonLines("the hen stood in the yard\n"),
    "config.json": JSON.stringify(fastConfig),
    ...files,
  });
  return {
    dir: join(data, "task"),
    corpus: join(data, "corpus"),
    documents: join(data, "heldout.jsonl"),
    validation: join(data, "validation.jsonl"),
    configFile: join(data, "config.json"),
    writeSolution: (directory) => writeBabylmEntry({ dir: directory, recipe: "ngram" }),
  };
}

test("the official task has the original's resources and four entrant hours", async () => {
  const directory = createTestDirectory();
  const { code, json } = await runCli(["harbor", "export", directory, "--json"]);
  expect([code, json.missing]).toEqual([0, join(directory, "tests/private/heldout.jsonl")]);
  expect(parse(readText(directory, "task.toml"))).toMatchObject({
    artifacts: ["/workspace/output"],
    agent: { timeout_sec: 14_400 },
    environment: { cpus: 2, memory_mb: 8192 },
    verifier: {
      timeout_sec: 11_700,
      environment_mode: "separate",
      env: { FML_REVIEW_MODEL: expect.stringMatching(/^\$\{FML_REVIEW_MODEL:-\}$/) },
      environment: { cpus: 4, memory_mb: 16_384, gpus: 1 },
    },
  });
  const config = await loadGraderConfig(join(directory, "tests/config.json"));
  expect(config).toMatchObject({ require_h100: true, corpus_sha256: OFFICIAL_CORPUS_SHA256 });
  for (const image of ["environment", "tests"]) {
    const dockerfile = readText(directory, image, "Dockerfile");
    expect(dockerfile.match(/^ADD --checksum/gm)).toHaveLength(6);
    expect(dockerfile).toMatch(/^RUN apt-get .* libatomic1 .*^COPY --from=node:26-/ms);
  }
});

test("test.sh writes the score as reward, 0 for a missing entry, and no reward on a grader error", async () => {
  const { dir: directory } = await exportHarborTask(createExportOptions());
  symlinkSync(join(packageRoot, "node_modules"), join(directory, "tests/tiltyard/node_modules"));
  const logs = createTestDirectory({ "reward.json": '{"reward": 1}' });
  const env = { ...process.env, FML_REVIEW_SKIP: "1", PATH: `${dirname(process.execPath)}:${process.env.PATH}` };
  const runVerifier = (entry) => spawnSync(join(directory, "tests/test.sh"), [entry, logs], { env, encoding: "utf8" });

  const result = runVerifier(join(directory, "solution/entry"));
  expect(result.status, result.stderr).toBe(0);
  expect(Number(readText(logs, "reward.txt"))).toBe(JSON.parse(readText(logs, "result.json")).score);
  expect(readdirSync(logs).filter((name) => ["reward.json", "report.html"].includes(name))).toEqual([]);
  const outputs = [result.stdout, result.stderr, ...readdirSync(logs).map((name) => readText(logs, name))];
  expect(outputs.join()).not.toContain("zebra");
  expect(readdirSync(join(directory, "environment")).sort()).toEqual(["Dockerfile", "corpus", "validation.jsonl"]);

  expect(runVerifier(join(createTestDirectory(), "absent")).status).toBe(1);
  expect(readText(logs, "reward.txt")).toBe("0\n");

  rmSync(join(directory, "tests/private"), { recursive: true });
  expect(runVerifier(join(directory, "solution/entry")).status).toBe(2);
  expect(existsSync(join(logs, "reward.txt"))).toBe(false);
});

test("rejects a held-out file inside the corpus directory, which entrants can read", async () => {
  const options = createExportOptions({ "corpus/heldout.jsonl": toJsonLines("one\nword\nto\na\nline\n") });
  const documents = join(options.corpus, "heldout.jsonl");
  await expect(exportHarborTask({ ...options, documents })).rejects.toThrow("could read it");
  expect(existsSync(options.dir)).toBe(false);
});

test.for([
  [{ "corpus/b.txt": SECRET }, '"d0" is in the corpus (b.txt)'],
  [{ "validation.jsonl": toJsonLines(SECRET) }, "also among the public documents"],
  [{ "config.json": '{"expected_samples": 551}' }, "expected_samples is 551"],
  [{ "config.json": JSON.stringify({ corpus_sha256: OFFICIAL_CORPUS_SHA256 }) }, "the corpus lacks"],
])("rejects leaked documents or a mismatched config, and writes nothing: %#", async ([files, message]) => {
  const options = createExportOptions(files);
  await expect(exportHarborTask(options)).rejects.toThrow(message);
  expect(existsSync(options.dir)).toBe(false);
});
