// A crash, a hang and a malformed response at each stage: the result records the stage, the cause and the blame.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  createGraderFixture,
  createReadableDirectory,
  findProcessesByMarker,
  formatDaemonCommand,
  runGrader,
} from "../support/entries.ts";
import { LAUNCHER_PATH } from "../support/index.ts";

const crashOn = (route) => `(model) => { model.${route} = () => process.exit(3); }`;
const blockOn = (route) => `(model) => { model.${route} = () => new Promise(() => {}); }`;
const respondOn = (route, response) => `(model) => { model.${route} = () => ${JSON.stringify(response)}; }`;
/** A server cannot distinguish its launches, so the test creates a marker file just before the restart. */
const applyAfterRestart = (mutateModel) =>
  `(model) => require("node:fs").existsSync("/replay/output/second") && (${mutateModel})(model)`;
const TRIAL = { trial_documents: 1 };
const SHORT_TIMEOUT = { request_timeout_seconds: 0.5, audit_total_positions: 3, causal_documents: 0 };

const CASES = [
  ["train", "a crash", { train: "echo training error; exit 3" }, /^train.sh failed: exit status 3$/],
  [
    "train",
    "a hang",
    { train: "sleep 600", config: { train_seconds: 1 } },
    /^train.sh did not finish within 1 s \(train_seconds\)$/,
  ],
  [
    "trial",
    "a crash",
    { mutateModel: crashOn("score"), config: TRIAL },
    /^serve.sh exited unexpectedly: exit status 3$/,
  ],
  [
    "trial",
    "a hang",
    { mutateModel: blockOn("score"), config: { ...TRIAL, ...SHORT_TIMEOUT } },
    /unanswered: trial-1: timeout/,
  ],
  ["trial", "a malformed response", { mutateModel: respondOn("score", "{}"), config: TRIAL }, /a list named token_ids/],
  ["serve", "a crash", { serve: "exit 3" }, /^serve.sh exited unexpectedly: exit status 3$/],
  [
    "serve",
    "a hang",
    { serve: "sleep 600", config: { startup_timeout_seconds: 0.5 } },
    /\/health with 200 within 0.5 s/,
  ],
  [
    "serve",
    "a malformed response",
    { mutateModel: "(model) => { model.health = () => Promise.reject(); }", config: { startup_timeout_seconds: 1 } },
    /\/health with 200/,
  ],
  ["score", "a crash", { mutateModel: crashOn("score") }, /^serve.sh exited unexpectedly: exit status 3$/],
  ["score", "a hang", { mutateModel: blockOn("score"), config: SHORT_TIMEOUT }, /unanswered: d\d: timeout/],
  [
    "score",
    "a slow server",
    { mutateModel: blockOn("score"), config: { inference_timeout_seconds: 0.5 } },
    /exceeded their timeout \(inference_timeout_seconds = 0.5\)/,
  ],
  ["score", "a malformed response", { mutateModel: respondOn("score", "oops") }, /unanswered: d\d: not JSON/],
  [
    "score",
    "an invalid vocabulary",
    { mutateModel: respondOn("vocab", '{"tokens":["61"]}') },
    /from 2 to 1048576 tokens/,
  ],
  ["restart", "a crash", { mutateModel: applyAfterRestart("() => process.exit(3)") }, /exit status 3/],
  [
    "restart",
    "a hang",
    { mutateModel: applyAfterRestart(blockOn("health")), config: { inference_timeout_seconds: 5 } },
    /exceeded their timeout \(inference_timeout_seconds = 5\)/,
  ],
  [
    "restart",
    "a malformed response",
    { mutateModel: applyAfterRestart(respondOn("vocab", "oops")) },
    /\/vocab request failed: not JSON/,
  ],
  ["audit", "a crash", { mutateModel: crashOn("dist") }, /^serve.sh exited unexpectedly: exit status 3$/],
  [
    "audit",
    "a hang",
    { mutateModel: blockOn("dist"), config: { ...SHORT_TIMEOUT, request_timeout_seconds: 2 } },
    /must be answered.*timeout/,
  ],
  [
    "audit",
    "a malformed response",
    { mutateModel: respondOn("dist", '{"logprobs":[0]}') },
    /one log-prob for each token in \/vocab/,
  ],
];

describe("an EntrantFault", () => {
  test.for(CASES)("%s: %s", async ([stage, , { train = "", serve = "", config, ...entryOptions }, cause]) => {
    const marker = randomUUID();
    const options = createGraderFixture({
      ...entryOptions,
      train: `${formatDaemonCommand(marker)}\n${train}`,
      serve: `${formatDaemonCommand(marker)}\n${serve}`,
      // The retry backoff must exceed the time to detect a crash, as it does by default.
      config: {
        ...config,
        ...(cause.test("serve.sh exited unexpectedly: exit status 3") && { retry_backoff_seconds: [60] }),
      },
    });
    const trained = stage === "train" || stage === "trial" ? undefined : createReadableDirectory();
    const onProgress = (progress) => progress.stage === "restart" && writeFileSync(join(trained, "second"), "");
    const { result, reward, thrown } = await runGrader({ ...options, trained, onProgress });
    expect(result).toMatchObject({ status: "failed", stage, blame: "entrant", score: 0 });
    expect(result.cause).toMatch(cause);
    expect(result.error).toBe(`EntrantFault: ${result.cause}`);
    expect([reward, thrown]).toEqual(["0\n", undefined]);
    expect(findProcessesByMarker(marker)).toEqual([]);
  });

  test("retains a failed script's log", async () => {
    const { result, read } = await runGrader(
      createGraderFixture({ train: "echo training error > /dev/stderr; exit 1" }),
    );
    expect([result.log_tail, read("train.log")]).toEqual(["training error\n", "training error\n"]);
  });

  test("a crash only in the control replay is inconclusive and does not fail the entry", async () => {
    const train = '[ "$TRAIN_BUDGET_SECONDS" = 60 ]';
    const { result } = await runGrader(createGraderFixture({ train, config: { control_seconds: 30 } }));
    expect(result.details.evidence.control.inconclusive).toMatch(/exit status 1/);
    expect(result.review.verdicts.no_embedded_external_data).toBe("unreviewed");
    expect(result.details.gates.control).toBe("inconclusive");
    expect(result.notes).toEqual([expect.stringMatching(/control replay settled nothing/)]);
  });
});

describe("a HarnessFault writes no reward", () => {
  async function expectError(options, stage, cause) {
    const { result, reward, thrown } = await runGrader(options);
    expect(result).toMatchObject({ status: "evaluation_error", stage, blame: "harness" });
    expect(result.cause).toMatch(cause);
    expect([reward, thrown.message]).toEqual([undefined, result.cause]);
  }

  test.for([
    [
      "a document count other than expected_samples",
      { expected_samples: 551 },
      /contains 3 documents, but expected_samples is 551/,
    ],
    ["a corpus digest mismatch", { corpus_sha256: { "speeches.txt": "0".repeat(64) } }, /speeches.txt has SHA-256/],
    ["a missing corpus file", { corpus_sha256: { "other.txt": "0".repeat(64) } }, /lacks other.txt/],
    ["memory_mb above the machine's memory", { memory_mb: 2 ** 30 }, /this machine has/],
    ["an unknown config key", { train_second: 5 }, /did you mean "train_seconds"/],
  ])("%s", ([, config, cause]) => expectError(createGraderFixture({ config }), "preflight", cause));

  test.skipIf(existsSync("/dev/nvidiactl"))("no H100", () =>
    expectError(createGraderFixture({ config: { require_h100: true } }), "preflight", /no NVIDIA GPU/),
  );

  test("documents that the entry could read", async () => {
    const options = createGraderFixture({ files: { "validation.jsonl": '{"id":1,"genre":"g","text":"t"}' } });
    await expectError({ ...options, documents: join(options.dir, "validation.jsonl") }, "preflight", /could read it/);
  });

  test("documents that are symlinked into the corpus", async () => {
    const options = createGraderFixture();
    const link = join(options.corpus, "documents.jsonl");
    symlinkSync(options.documents, link);
    for (const documents of [link, options.documents])
      await expectError({ ...options, documents }, "preflight", /inside the corpus \(as documents.jsonl\)/);
  });

  test("a reviewer that returns HTTP 400", async () => {
    const reviewer = createServer((_, response) => response.writeHead(400).end("{}")).listen(0, "127.0.0.1");
    onTestFinished(() => reviewer.close());
    await once(reviewer, "listening");
    const env = { FML_REVIEW_BASE_URL: `http://127.0.0.1:${reviewer.address().port}`, FML_REVIEW_MODEL: "mock" };
    await expectError({ ...createGraderFixture(), env }, "review", /review is incomplete/);
  });

  test("verifier_lifetime_seconds expires, after a previous run wrote a reward", async () => {
    const marker = randomUUID();
    const options = createGraderFixture({
      train: `${formatDaemonCommand(marker)}\nsleep 600`,
      config: { verifier_lifetime_seconds: 4 },
    });
    await runGrader({ ...options, dir: createGraderFixture({ train: "false" }).dir });
    await expectError(options, "train", /verifier_lifetime_seconds/);
    expect(findProcessesByMarker(marker)).toEqual([]);
  });

  test.for([
    ["SIGINT", /stopped by SIGINT/],
    ["SIGKILL", /has not finished/],
  ])("the grader receives %s", async ([signal, cause]) => {
    const marker = randomUUID();
    const {
      dir: entryDirectory,
      corpus,
      documents,
      out,
    } = createGraderFixture({ train: `${formatDaemonCommand(marker)}\nsleep 600` });
    const args = ["grade", entryDirectory, "--corpus", corpus, "--documents", documents, "--out", out];
    const grader = spawn(process.execPath, [LAUNCHER_PATH, ...args], {
      stdio: "ignore",
      env: { ...process.env, TMPDIR: createReadableDirectory() },
    });
    await expect.poll(() => findProcessesByMarker(marker), { timeout: 60_000, interval: 200 }).not.toEqual([]);
    grader.kill(signal);
    await once(grader, "exit");
    await expect.poll(() => findProcessesByMarker(marker), { timeout: 10_000 }).toEqual([]);
    const result = JSON.parse(readFileSync(join(out, "result.json"), "utf8"));
    expect(result).toMatchObject({ status: "evaluation_error", stage: "train", blame: "harness" });
    expect(result.cause).toMatch(cause);
    expect(existsSync(join(out, "reward.txt"))).toBe(false);
  });
});
