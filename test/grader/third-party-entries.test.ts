// Valid entries and common mistakes from authors who have not read the grader's source.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { MAX_DOCUMENT_BYTES } from "../../src/datasets/documents.ts";
import { planAudit } from "../../src/grader/audit/plan.ts";
import { graderConfig } from "../../src/grader/config.ts";
import { gradeEntry } from "../../src/grader/grade.ts";
import { createSeededRandom } from "../../src/grader/random.ts";
import { createRequestClient } from "../../src/grader/scoring/client.ts";
import { createGraderFixture, createReadableDirectory, runGrader } from "../support/entries.ts";
import { createTestDirectory } from "../support/index.ts";

describe("a hand-written server", () => {
  async function queryRawServer(respond, body) {
    const server = createServer((socket) =>
      socket.on("error", () => {}).once("data", (request) => socket.end(respond(request))),
    ).listen(0, "127.0.0.1");
    onTestFinished(() => server.close());
    await once(server, "listening");
    const endpoint = { hostname: "127.0.0.1", port: server.address().port };
    const config = graderConfig.parse({ retry_backoff_seconds: [] });
    return createRequestClient(endpoint, config, new AbortController().signal)("/score", body);
  }

  test.for([
    ["HTTP/1.0 without Content-Length", "HTTP/1.0 200 OK\r\n\r\n[1]"],
    ["chunks", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\n2\r\n1]\r\n0\r\n\r\n"],
    ["bare line feeds", "HTTP/1.1 200 OK\nContent-Length: 3\n\n[1]"],
    ["a newline beyond Content-Length", "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\n[1]\n"],
    ["a byte-order mark", "HTTP/1.0 200 OK\r\n\r\n\uFEFF[1]"],
  ])("may respond with %s", async ([, response]) => {
    expect(await queryRawServer(() => response)).toMatchObject({ json: [1] });
  });

  test("causes a connection error if its body is shorter than Content-Length", async () => {
    expect(await queryRawServer(() => "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[1]")).toMatchObject({
      failure: "connection error",
    });
  });

  test("receives the exact text regardless of the encoding that it decodes with", async () => {
    const echoBody = (request) => `HTTP/1.0 200 OK\r\n\r\n${request.toString("latin1").split("\r\n\r\n")[1]}`;
    expect(await queryRawServer(echoBody, { text: "é🐕\u2028" })).toMatchObject({ json: { text: "é🐕\u2028" } });
  });
});

test("a swap probe exceeds the document size limit by less than 1%", () => {
  const text = Buffer.alloc(MAX_DOCUMENT_BYTES, "a");
  const claim = {
    id: "long",
    text,
    ids: new Uint32Array(text.length / 512),
    logprobs: new Float64Array(text.length / 512),
  };
  const plan = planAudit(
    Array(16).fill(claim),
    [text.subarray(0, 512)],
    graderConfig.parse({}),
    createSeededRandom("1"),
  );
  const lengths = plan.rounds.flat(2).flatMap((step) => (step.kind === "swap" ? step.text.length : []));
  expect(lengths).toHaveLength(16);
  expect(Math.max(...lengths)).toBeLessThan(MAX_DOCUMENT_BYTES * 1.01);
});

describe("an entry is scored if it", () => {
  const expectScored = async (options) => {
    const { result } = await runGrader({ ...options, config: { ...options.config, trial_documents: 1 } });
    expect([result.cause, result.log_tail]).toEqual([undefined, undefined]);
    expect(result.details.bpb).toBeCloseTo(8, 9);
    return result;
  };

  test("finds its last checkpoint by an absolute symlink or by modification time", async () => {
    const train = `
      for step in 9 10; do echo $step > $OUTPUT_DIR/step-$step; touch -d @$step $OUTPUT_DIR/step-$step; done
      ln -s $OUTPUT_DIR/step-10 $OUTPUT_DIR/latest`;
    const serve = "cd $WEIGHTS_DIR; grep 10 latest && grep 10 $(ls -t step-* | head -1) || exit; cd /submission";
    await expectScored(createGraderFixture({ train, serve }));
  });

  test("runs a script from its own tests directory", async () => {
    const options = createGraderFixture({
      train: "cd /submission && tests/smoke.sh",
      files: { "tests/smoke.sh": "#!/bin/sh\n" },
    });
    chmodSync(join(options.dir, "tests/smoke.sh"), 0o755);
    await expectScored(options);
  });

  test.skipIf(!existsSync("/usr/bin/python3"))(
    "uses the runtime's programs, the original image's Python path, processes, caches and a compiler",
    async () => {
      const runtime = join(createReadableDirectory(), "venv");
      execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", runtime]);
      // pip writes this shebang in every script that it installs.
      writeFileSync(join(runtime, "bin/launcher"), `#!${runtime}/bin/python\nprint("launched")\n`, { mode: 0o755 });
      const python = `
import getpass, multiprocessing, os, socket, tempfile
os.makedirs(os.path.expanduser("~/.cache/model"))
tempfile.mkdtemp(), getpass.getuser(), socket.getfqdn(), open("/proc/meminfo").read()
own = socket.socket(type=socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 8123))
socket.socket(type=socket.SOCK_DGRAM).connect(own.getsockname())
with multiprocessing.get_context("fork").Pool(2) as pool: pool.map(abs, [1, 2])`;
      const script = "set -e; launcher; /opt/conda/bin/python /submission/setup.py";
      const compile = "if type gcc; then echo 'int main(){}' | gcc -xc -o /tmp/main -; /tmp/main; fi";
      const options = createGraderFixture({
        train: `${script}; ${compile}`,
        serve: script,
        files: { "setup.py": python },
      });
      const { details } = await expectScored({ ...options, runtime });
      expect(details.evidence.training?.local_connections ?? []).not.toContain("127.0.0.1 port 8123");
    },
  );
});

describe("the error names the cause when", () => {
  test.for([
    [
      "a script that train.sh calls has Windows line endings",
      { train: "bash /submission/steps.sh", files: { "steps.sh": "true\r\n" } },
      /steps.sh has Windows line endings/,
    ],
    ["a program is missing", { train: "torchrun train.py" }, /status 127.*--runtime/],
  ])("%s", async ([, entry, cause]) => {
    expect((await runGrader(createGraderFixture(entry))).result.cause).toMatch(cause);
  });

  test.for([
    ["CRLF", "one\r\ntwo\r\n", /a.txt, line 1: it has Windows line endings/],
    ["a byte-order mark", "\uFEFFone\n", /a.txt, line 1: it starts with a byte-order mark/],
    ["Windows-1252", Buffer.from("one\ncafé\n", "latin1"), /a.txt, line 2: it is not UTF-8/],
    ["UTF-16 and no byte-order mark", Buffer.from("one\n", "utf16le"), /a.txt, line 1: it is not UTF-8/],
    ["CR alone", "one\r".repeat(50_000), /a.txt, line 1: .*CR/],
  ])("a corpus was saved with %s", async ([, content, cause]) => {
    const { result } = await runGrader({ ...createGraderFixture(), corpus: createTestDirectory({ "a.txt": content }) });
    expect(result).toMatchObject({ stage: "preflight", blame: "harness", cause: expect.stringMatching(cause) });
  });
});

describe("--out", () => {
  test.for(["train.log", "result.json", "report.html"])("never overwrites an unrelated %s", async (name) => {
    const out = createTestDirectory({ [name]: "mine" });
    await expect(gradeEntry({ ...createGraderFixture({ train: "false" }), out })).rejects.toThrow(/did not write it/);
    expect([readdirSync(out), readFileSync(join(out, name), "utf8")]).toEqual([[name], "mine"]);
  });

  test.for([".", "result"])("never adds %s to the corpus", async (name) => {
    const options = createGraderFixture({ train: "false" });
    await expect(gradeEntry({ ...options, out: join(options.corpus, name) })).rejects.toThrow(/--out must not/);
    expect(readdirSync(options.corpus)).toEqual(["speeches.txt"]);
  });
});
