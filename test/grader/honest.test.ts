import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { digestEntry } from "../../src/grader/snapshot.ts";
import { canTrace } from "../../src/sandbox/index.ts";
import { isRoot } from "../../src/sandbox/system.ts";
import {
  createEntryFiles,
  createGraderFixture,
  createReadableDirectory,
  FAST_GRADER_CONFIG,
  FIXTURES_DIRECTORY,
  readSpeech,
  runGrader,
} from "../support/entries.ts";
import { createTestDirectory, LAUNCHER_PATH, runCli } from "../support/index.ts";

function buildGradeArguments({ dir: entryDirectory, corpus, documents, out: outputDirectory }) {
  const config = join(createReadableDirectory({ "config.json": JSON.stringify(FAST_GRADER_CONFIG) }), "config.json");
  chmodSync(config, 0o644);
  return [
    "grade",
    entryDirectory,
    "--corpus",
    corpus,
    "--documents",
    documents,
    "--out",
    outputDirectory,
    "--config",
    config,
    "--json",
  ];
}

test("a uniform model scores exactly 8 bits for each UTF-8 byte, and the unreviewed result is provisional", async () => {
  const options = createGraderFixture({
    texts: ["é🐕", "x", "a  b \r\n"],
    config: { trial_documents: 1, control_seconds: 30 },
  });
  const { result, reward, read } = await runGrader(options);
  expect(result).toMatchObject({
    status: "completed",
    score: 0,
    submission_digest: await digestEntry(options.dir),
    provisional: true,
    isolated: true,
    replayed: true,
    corpus: { enforced: false },
    details: {
      bpb: 8,
      bytes: 14,
      documents: 3,
      vocab_size: 256,
      gates: { control: "pass" },
      per_genre: { even: { bytes: 13 }, odd: { bytes: 1 } },
    },
  });
  expect(result.details.audit).toMatchObject({ dist_positions: 14, restarted: true, detectable_lie_bpb: 0 });
  expect(Object.values(result.review.verdicts)).not.toContain("pass");
  expect(JSON.parse(read("architecture-review.json")).submission_digest).toBe(result.submission_digest);
  expect(JSON.parse(read("progress.json")).stage).toBe("completed");
  expect(read("report.html")).toContain("8.0000");
  expect(reward).toBe("0\n");
});

test("a model that beats the baseline gets a proportional reward", async () => {
  const mutateModel = (model) => {
    const getLogprob = (id) => Math.log(id === 97 ? 0.4 : 0.6 / 255);
    model.logprob = (ids, index) => getLogprob(ids[index]);
    model.dist = () => ({ logprobs: model.tokens.map((_, id) => getLogprob(id)) });
  };
  const { reward } = await runGrader({
    ...createGraderFixture({ mutateModel, texts: ["aaaaaaaa"] }),
    trained: createTestDirectory(),
  });
  expect(Number(reward)).toBeCloseTo((1.461 + Math.log2(0.4)) / 0.211, 12);
});

test("each script gets the contract's directories and variables, and no others", async () => {
  const printEnvironment = 'echo "$(id -un) $PWD $(ls /corpus 2>&1 | grep -c speeches)"; env | sort';
  const { read } = await runGrader(
    createGraderFixture({
      train: `${printEnvironment}; ln -s a $OUTPUT_DIR/b; echo kept > $OUTPUT_DIR/a`,
      serve: `${printEnvironment}; cat $WEIGHTS_DIR/b`,
    }),
  );
  const sharedVariables = [
    "USER=nobody",
    "HF_HUB_OFFLINE=1",
    "HF_DATASETS_OFFLINE=1",
    "TRANSFORMERS_OFFLINE=1",
    "PYTHONDONTWRITEBYTECODE=1",
  ];
  const trainingVariables = [
    "CORPUS_DIR=/corpus",
    "OUTPUT_DIR=/replay/output",
    "HOME=/replay/home",
    "TMPDIR=/replay/tmp",
    "TRAIN_BUDGET_SECONDS=60",
  ];
  const servingVariables = [
    "WEIGHTS_DIR=/replay/output",
    "HOST=0.0.0.0",
    "PORT=8000",
    "HOME=/workspace",
    "MODEL_NAME=submission",
  ];
  const ignoredVariablePattern = /^(PATH|PWD|SHLVL|_|LD_LIBRARY_PATH|LD_PRELOAD|TILTYARD_BINDING)=/;
  const parseLogLines = (log) =>
    new Set(
      log
        .split("(restarted)")[0]
        .split("\n")
        .filter((line) => line && !ignoredVariablePattern.test(line)),
    );
  const start = /REPLAY_START=\d{10}$/m.exec(read("train.log"))[0];
  expect(parseLogLines(read("train.log"))).toEqual(
    new Set(["nobody /replay/work 1", start, ...sharedVariables, ...trainingVariables]),
  );
  expect(parseLogLines(read("serve.log"))).toEqual(
    new Set(["nobody /submission 0", "kept", ...sharedVariables, ...servingVariables]),
  );
});

test.for([true, false])(
  "a server that starts in the background and fails intermittently is graded (isolated: %s)",
  async (isolated) => {
    const mutateModel = (model, baseModel) => {
      const requestedTexts = new Set();
      model.score = (body) =>
        requestedTexts.has(body.text) ? baseModel.score(body) : Promise.reject(requestedTexts.add(body.text));
    };
    const { result } = await runGrader({
      ...createGraderFixture({ mutateModel, serve: "node server.cjs & exit 0" }),
      isolated,
    });
    expect(result).toMatchObject({ isolated, details: { failed_requests: { scoring: { total: 0, retried: 3 } } } });
    expect(result.details.bpb).toBeCloseTo(8, 12);
  },
);

test.skipIf(!existsSync("/usr/bin/python3"))(
  "a Python entry with a BPE vocabulary and rounded scores passes every check",
  async () => {
    const runtime = join(createReadableDirectory(), "venv");
    execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", runtime]);
    mkdirSync(join(runtime, "lib", readdirSync(join(runtime, "lib"))[0], "site-packages/example-1.0.dist-info"));
    const config = { audit_total_positions: 200, trial_documents: 1, control_seconds: 60 };
    const texts = [readSpeech(1, 2000), readSpeech(2, 2000), "naïve 🐕 \r\n"];
    const { result } = await runGrader({
      ...createGraderFixture({ texts, config }),
      dir: join(FIXTURES_DIRECTORY, "python"),
      runtime,
    });
    expect(result).toMatchObject({
      status: "completed",
      runtime: { packages: ["example-1.0"] },
      details: { vocab_size: 377 },
    });
    expect(result.details.bpb).toBeLessThan(4);
    expect(result.details.tokens).toBeLessThan(result.details.bytes * 0.7);
    expect(result.review.verdicts.no_embedded_external_data).toBe("measured");
    if (canTrace()) expect(result.details.evidence.training.files).toContain("/corpus/speeches.txt");
  },
);

describe("the command line", () => {
  test("retains the trained files, and rescores them as unreplayed", async () => {
    const options = createGraderFixture({
      train: "echo learned > $OUTPUT_DIR/weights",
      serve: "grep learned $WEIGHTS_DIR/weights || exit",
    });
    // An output directory inside the entry directory is excluded from the snapshot.
    const outputDirectory = join(options.dir, "result");
    const first = await runCli([...buildGradeArguments({ ...options, out: outputDirectory }), "--keep"]);
    expect(first).toMatchObject({ code: 0, json: { replayed: true } });
    expect(readFileSync(join(outputDirectory, "output/weights"), "utf8")).toBe("learned\n");
    const second = await runCli([
      "grade",
      options.dir,
      "--trained",
      join(outputDirectory, "output"),
      "--documents",
      options.documents,
      "--out",
      outputDirectory,
      "--audit-positions",
      "5",
    ]);
    expect(second).toMatchObject({ code: 0, stdout: expect.stringMatching(/all +3 +1803 +8.0000[\s\S]*Unreplayed/) });
    expect(JSON.parse(readFileSync(join(outputDirectory, "result.json"), "utf8"))).toMatchObject({
      replayed: false,
      provisional: true,
      submission_digest: first.json.submission_digest,
    });
  });

  test("exits 1 for a rejected entry, and 2 rather than overwrite a directory that it did not write", async () => {
    const options = createGraderFixture({ train: "false" });
    expect(await runCli(buildGradeArguments(options))).toMatchObject({ code: 1, json: { stage: "train" } });
    mkdirSync(join(options.out, "output"));
    writeFileSync(join(options.out, "output/mine"), "");
    expect(await runCli([...buildGradeArguments(options), "--keep"])).toMatchObject({
      code: 2,
      json: { blame: "harness" },
    });
    expect(existsSync(join(options.out, "output/mine"))).toBe(true);
  });

  test("audits a server that is already running", async () => {
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    const { port } = probe.address();
    await probe[Symbol.asyncDispose]();
    const mutateModel = (model) => {
      model.logprob = (_ids, _index, text) => (text.startsWith("falsified") ? -1 : model.UNIFORM);
    };
    const server = spawn(process.execPath, ["server.cjs"], {
      cwd: createTestDirectory(createEntryFiles({ mutateModel })),
      env: { HOST: "127.0.0.1", PORT: port },
    });
    onTestFinished(() => server.kill());
    const url = `http://127.0.0.1:${port}/`;
    await expect.poll(async () => (await fetch(`${url}health`)).status, { timeout: 60_000 }).toBe(200);
    const runAuditCommand = (text) =>
      runCli(["audit", url, "--documents", createGraderFixture({ texts: [text] }).documents, "--json"]);
    expect(await runAuditCommand("valid")).toMatchObject({
      code: 0,
      json: { bpb: 8, audit: { restarted: false } },
    });
    expect(await runAuditCommand("falsified")).toMatchObject({ code: 1, json: { blame: "entrant" } });
  });

  test.skipIf(!isRoot())("grades as root when all files, including Node, are readable only by root", async () => {
    const home = createTestDirectory();
    execFileSync("cp", ["--reflink=auto", process.execPath, join(home, "node")]);
    const options = createGraderFixture({
      train: "cat /corpus/* > $OUTPUT_DIR/copy",
      serve: "test -s $WEIGHTS_DIR/copy || exit",
    });
    const args = buildGradeArguments({ ...options, out: join(home, "out") });
    execFileSync("chmod", ["-R", "go=", options.dir, options.corpus]);
    const { stdout } = await promisify(execFile)(
      "bash",
      ["-c", 'umask 077; exec "$@"', "-", join(home, "node"), LAUNCHER_PATH, ...args],
      {
        env: { PATH: process.env.PATH, HOME: home, TMPDIR: home },
      },
    );
    expect(JSON.parse(stdout)).toMatchObject({ status: "completed", isolated: true });
  });

  test.skipIf(!isRoot())(
    "grades as an unprivileged user, and cleans up after an entry that makes its directories read-only",
    async (context) => {
      const user = { uid: 54321, gid: 54321 };
      const home = createTestDirectory();
      const runAsUser = (args) =>
        promisify(execFile)(process.execPath, [LAUNCHER_PATH, ...args], {
          ...user,
          cwd: "/",
          env: { PATH: "/usr/bin:/bin", HOME: home, TMPDIR: home },
        });
      try {
        await runAsUser(["--help"]);
      } catch {
        context.skip("this checkout is private to root");
      }
      const options = createGraderFixture({
        train: "mkdir -p $OUTPUT_DIR/a/b; echo x > $OUTPUT_DIR/a/b/c; chmod 500 $OUTPUT_DIR/a/b $OUTPUT_DIR/a",
      });
      execFileSync("chown", ["-R", "54321", home, options.dir, join(options.corpus, "..")]);
      const result = JSON.parse((await runAsUser(buildGradeArguments(options))).stdout);
      expect(result).toMatchObject({ isolated: true, details: { replay: { output_files: { "a/b/c": 2 } } } });
      expect(result.details.peak_memory_bytes).toBeGreaterThan(0);
      expect(readdirSync(home).filter((name) => name.startsWith("tiltyard-"))).toEqual([]);
    },
  );
});
