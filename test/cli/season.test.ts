// Whole seasons through the real command line, with real entries in real sandboxes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { digestEntry } from "../../src/grader/snapshot.ts";
import { createTestDirectory, LAUNCHER_PATH, runCli } from "../support/index.ts";

const SECRET = "zanzibar";
const generateLines = (lineCount, word) =>
  Array.from({ length: lineCount }, (_, index) => `the ${word} sat on mat number ${index}\n`).join("");
const documents = Array.from({ length: 6 }, (_, index) =>
  JSON.stringify({ id: `d${index}`, genre: index % 2 ? "odd" : "even", text: generateLines(2, `${SECRET}${index}`) }),
);

const CONFIG = `[babylm]
corpus = "my corpus"
documents = "pool é.jsonl"
train_seconds = 60
review = false
rule = "margin"
[babylm.grader]
control_seconds = 0
audit_positions = 20
audit_total_positions = 20
retry_backoff_seconds = []
`;

function createArena(config = CONFIG) {
  const cwd = createTestDirectory({
    "tiltyard.toml": config,
    "my corpus/a.train.txt": generateLines(400, "cat"),
    "pool é.jsonl": documents.join("\r\n"),
  });
  const runJson = (...args) => runCli([...args, "--json"], { cwd });
  async function submitEntry(name, mutateEntry = () => {}) {
    await runJson("miner", "new", "babylm", name, "--recipe", "ngram");
    mutateEntry(join(cwd, name));
    const submitted = await runJson(
      "miner",
      "submit",
      "--dir",
      name,
      "--repo",
      `${name}/entry`,
      "--wallet.hotkey",
      name,
    );
    expect(submitted.code, submitted.stderr).toBe(0);
    return submitted.json;
  }
  return { cwd, run: runJson, submit: submitEntry };
}

/** Patches the entry's server to print any request that contains held-out text, and then exit. */
function injectLeak(directory) {
  const preloadScript = `JSON.parse = ((parse) => (text, ...rest) => {
    if (String(text).includes("zanzi" + "bar")) { console.log(text); process.exit(3); }
    return parse(text, ...rest);
  })(JSON.parse);`;
  writeFileSync(join(directory, "spy.js"), preloadScript);
  const script = readFileSync(join(directory, "serve.sh"), "utf8");
  writeFileSync(
    join(directory, "serve.sh"),
    script.replace("\n", "\nexport NODE_OPTIONS='--import /submission/spy.js'\n"),
  );
}

test("a babylm season crowns, refuses and forfeits, verifies, and publishes no held-out text", {
  timeout: 600_000,
}, async () => {
  const { cwd, run: runJson, submit: submitEntry } = createArena();
  const honest = await submitEntry("honest");
  await submitEntry("broken", (directory) =>
    writeFileSync(join(directory, "train.sh"), "echo my own bug >&2\nexit 7\n"),
  );
  await submitEntry("leaky", injectLeak);
  expect(honest.commitment).toMatch(/^babylm:honest\/entry@/);
  expect(honest.digest).toBe(await digestEntry(join(cwd, "honest"), { hub: true }));

  const season = await runJson("validator", "run", "--once");
  expect(season.code, season.stderr).toBe(0);
  for (const line of season.stderr.trim().split("\n")) expect(JSON.parse(line)).toHaveProperty("level");
  const [{ entries }] = season.json.competitions;
  expect(entries.map(({ status }) => status)).toEqual(["crowned", "refused", "duelled"]);
  expect(entries[1].reason).toBe("train: train.sh failed: exit status 7");
  // A live pool's scores are published in steps of 0.001 point.
  expect(entries[2].points).toBeCloseTo(Math.round((100_000 * (1.461 - 8)) / 0.211) / 1000, 6);
  expect((await runJson("validator", "weights", "--dry-run")).json).toEqual({
    weights: { [honest.hotkey]: 0.3 },
    burn: 0.7,
  });
  expect((await runJson("verify", "records", "--chain", ".")).json.status).toBe("verified");

  const files = readdirSync(join(cwd, "records"), { recursive: true, withFileTypes: true }).filter((file) =>
    file.isFile(),
  );
  const published = files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8")).join();
  expect(published).toContain("my own bug");
  expect(published + season.stderr).not.toContain(SECRET);
  expect(published).not.toContain(cwd);
});

test("SIGTERM during a replay stops the validator cleanly, and the entry stays queued", async () => {
  const { cwd, run: runJson, submit: submitEntry } = createArena();
  const sleepArgument = `86400.${process.pid}`;
  await submitEntry("slow", (directory) => writeFileSync(join(directory, "train.sh"), `sleep ${sleepArgument}\n`));
  const readCommandLine = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8");
    } catch {
      return "";
    }
  };
  const isTraining = () => readdirSync("/proc").some((pid) => readCommandLine(pid) === `sleep\0${sleepArgument}\0`);
  const validator = spawn(process.execPath, [LAUNCHER_PATH, "validator", "run"], { cwd, stdio: "ignore" });
  const exit = once(validator, "exit");
  try {
    await expect.poll(isTraining, { timeout: 120_000, interval: 200 }).toBe(true);
    expect(await runJson("validator", "run", "--once")).toMatchObject({
      code: 2,
      json: { error: expect.stringContaining("another validator") },
    });
  } finally {
    validator.kill("SIGTERM");
  }
  expect(await exit).toEqual([0, null]);
  expect(isTraining()).toBe(false);
  expect((await runJson("validator", "status")).json.competitions[0].entries).toMatchObject([
    { status: "queued", reason: null },
  ]);
});

test("validator run --once exits 2 if an entry is set aside", async () => {
  const { cwd, run: runJson, submit: submitEntry } = createArena(`${CONFIG}[validator]\nmax_faults = 1\n`);
  await submitEntry("unlucky");
  rmSync(join(cwd, "local-hub/objects"), { recursive: true });
  expect(await runJson("validator", "run", "--once")).toMatchObject({
    code: 2,
    json: { competitions: [{ entries: [{ status: "set-aside" }] }] },
  });
});

test("a pool that is public or inside the corpus is rejected", async () => {
  const publicPoolArena = createArena(CONFIG.replace("review", 'public_documents = "pool é.jsonl"\nreview'));
  expect((await publicPoolArena.run("validator", "run", "--once")).json.error).toContain(
    "is also among the public documents",
  );
  const corpusPoolArena = createArena(CONFIG.replace("pool é.jsonl", "my corpus/pool.jsonl"));
  writeFileSync(join(corpusPoolArena.cwd, "my corpus/pool.jsonl"), documents.join("\n"));
  expect((await corpusPoolArena.run("validator", "run", "--once")).json.error).toContain("is inside the corpus");
});

test("init reports a document that is in the corpus", async () => {
  const overlappingDocument = JSON.stringify({ id: "planted", genre: "g", text: generateLines(5, "cat") });
  const cwd = createTestDirectory({
    "corpus/a.txt": generateLines(50, "cat"),
    "pool.jsonl": [overlappingDocument, documents[0]].join("\n"),
  });
  const { json } = await runCli(["init", "arena", "--corpus", "corpus", "--documents", "pool.jsonl", "--json"], {
    cwd,
  });
  expect(json).toMatchObject({ competitions: ["babylm", "vector"], overlaps: [{ id: "planted", share: 1 }] });
});
