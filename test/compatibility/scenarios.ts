// Each scenario fills `driver.snapshots`, in a directory of its own.

import { once } from "node:events";
import { cpSync, readFileSync, renameSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { stringify } from "smol-toml";
import { CHAIN_PATH, DATABASE_PATH, unpackFixture } from "./fixture.ts";
import { GRADER_CONFIG, generateText, writeBabylmData, writeBabylmEntry, writeVectorEntry } from "./inputs.ts";
import { listColumns, listFileKeyPaths, listFiles, listKeyPaths, sortUnique } from "./key-paths.ts";

/** Present only where the system's libstdc++ is too old for libtorch. */
const OPTIONAL_ENGINE_KEY = "engine.preload";

async function captureDemo(driver) {
  writeBabylmData(driver, "data");
  await driver.captureCommand(
    "demo",
    "--no-serve --no-vector --arena demo --corpus data/corpus --documents data/pool.jsonl",
  );
}

/** A mock OpenAI-compatible reviewer that passes every check. Returns the variables that select it. */
async function startReviewer(driver) {
  const checkNames = [
    "trained_from_scratch",
    "no_embedded_external_data",
    "training_uses_only_corpus",
    "serving_uses_only_replay_outputs",
    "causal_normalized_scoring",
  ];
  const mapChecks = (value) => Object.fromEntries(checkNames.map((name) => [name, value]));
  const verdict = {
    decision: "pass",
    checks: mapChecks(true),
    reasons: mapChecks("A mock verdict."),
    citations: mapChecks(["train.sh"]),
  };
  const choice = { message: { role: "assistant", content: JSON.stringify(verdict) }, finish_reason: "stop" };
  const address = await driver.startServer((request, response) => {
    request.resume().on("end", () => {
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ choices: [choice] }));
    });
  });
  return { FML_REVIEW_BASE_URL: `http://${address}/v1`, FML_REVIEW_MODEL: "mock" };
}

async function captureGrader(driver) {
  writeBabylmData(driver, "data");
  driver.writeFile("config.json", JSON.stringify(GRADER_CONFIG));
  driver.writeFile("trajectory.json", JSON.stringify({ schema_version: "ATIF-v1.0", steps: [{ step_id: 1 }] }));
  await driver.captureCommand("miner new babylm", "entry --recipe ngram");
  driver.snapshots["architecture.json"] = listKeyPaths(JSON.parse(driver.readText("entry/architecture.json")));
  const scoringFlags = "--documents data/pool.jsonl --config config.json";
  const captureGrade = async (variant, args, env) => {
    await driver.captureCommand(`grade (${variant})`, `${args} ${scoringFlags} --out ${variant}`, env);
    driver.snapshots[`files of grade (${variant})`] = listFileKeyPaths(driver.resolvePath(variant));
  };
  const reviewFlags = "--keep --control-seconds 600 --trajectory trajectory.json";
  await captureGrade("reviewed", `entry --corpus data/corpus ${reviewFlags}`, await startReviewer(driver));
  await captureGrade("rescored", "entry --trained reviewed/output --held-out", { FML_REVIEW_SKIP: "1" });
  await driver.captureCommand("compare", "reviewed/result.json rescored/result.json");

  const server = driver.startProcess("bash", ["entry/serve.sh"], {
    HOST: "127.0.0.1",
    PORT: "0",
    WEIGHTS_DIR: driver.resolvePath("reviewed/output"),
  });
  const address = await server.waitUntil(({ stdout }) => /127\.0\.0\.1:\d+(?=\D)/.exec(stdout)?.[0]);
  await driver.captureCommand("audit", `http://${address} ${scoringFlags}`);
  await server.stopProcess();

  await driver.captureCommand("harbor export", `task --corpus data/corpus ${scoringFlags}`);
  await driver.captureCommand("harbor export (no documents)", "incomplete-task --corpus data/corpus");
  driver.writeFile("entry/train.sh", "echo deliberate failure >&2\nexit 7\n");
  await captureGrade("refused", "entry --corpus data/corpus");
}

async function captureBabylmMiner(driver) {
  unpackFixture(driver);
  await writeBabylmEntry(driver, "entry");
  driver.writeFile("entry/.git/HEAD", "Listed in leftOut.\n");
  const checkFlags = "--dir entry --arena arena --corpus arena/data/corpus --train-seconds 600";
  await driver.captureCommand("miner check (babylm)", checkFlags);
  await driver.captureCommand(
    "miner spar (babylm)",
    "--dir entry --arena arena --duels 1 --corpus arena/data/corpus --documents arena/data/pool.jsonl",
  );
  driver.writeFile("entry/train.sh", "exit 7\n");
  await driver.captureCommand("miner check (failed replay)", checkFlags);
}

async function captureVectorMiner(driver) {
  unpackFixture(driver);
  await driver.captureCommand("miner new vector", "entry --checkpoint early");
  await driver.captureCommand("miner check (vector)", "--dir entry --arena arena");
  await driver.captureCommand("miner spar (vector)", "--dir entry --arena arena --duels 1");
  writeVectorEntry(driver, "king", 1);
  await driver.captureCommand("duel", `king entry --arena arena --out duel --no-clips --entropy 1:0x${"1".repeat(64)}`);
  driver.snapshots["files of duel"] = listFileKeyPaths(driver.resolvePath("duel"));
  driver.writeFile("entry/model.safetensors", "not safetensors");
  await driver.captureCommand("miner check (refused)", "--dir entry --arena arena");
  await driver.captureCommand("miner submit (refused)", "--dir entry --arena arena --repo a/b --wallet.hotkey a");
}

async function capturePolicy(driver) {
  await driver.captureCommand("policy eval", "expert --tasks press_button --runs-per-task 2");
  await driver.captureCommand("policy collect", "--out shards --episodes 1");
  driver.snapshots["files of policy collect"] = listFileKeyPaths(driver.resolvePath("shards"));
  writeVectorEntry(driver, "initial", 0);
  await driver.captureCommand("policy train", "--out trained --steps 1 --data shards --from initial --device cpu");
  driver.snapshots["files of policy train"] = listFileKeyPaths(driver.directory, [
    "trained/model.safetensors",
    "trained.training/state.safetensors",
  ]);
}

/** Uses a new arena, so that the checkout under test creates both databases and every file of the store. */
async function captureClassroom(driver) {
  await driver.captureCommand("init (vector)", "arena --submissions 2");
  driver.writeFile("arena/tiltyard.toml", '[vector]\ntasks = ["press_button"]\nruns_per_task = 2\n');
  writeVectorEntry(driver, "export/Student One", 1);
  writeVectorEntry(driver, "export/Student Two", 2);
  driver.writeFile("export/Student Three/model.safetensors", "not safetensors");
  await driver.captureCommand("validator import", "export --arena arena");
  await driver.captureCommand("validator standings", `--arena arena --entropy 1:0x${"1".repeat(64)} --csv ranks.csv`);
  driver.snapshots["standings CSV header"] = [driver.readText("ranks.csv").split("\r\n")[0]];
  writeVectorEntry(driver, "entry", 3);
  await driver.captureCommand("miner spar (no king)", "--dir entry --arena arena");
  driver.snapshots["validator.db"] = listColumns(driver.resolvePath(DATABASE_PATH));
  driver.snapshots["chain.sqlite"] = listColumns(driver.resolvePath(CHAIN_PATH));
  driver.snapshots.records = listFileKeyPaths(driver.resolvePath("arena/records"));
}

async function captureData(driver) {
  driver.writeFile("texts/words.txt", generateText("source", 1000));
  driver.writeFile("texts/image.png", Buffer.from([0x89, 0x50, 0x4e, 0x47, 0, 0, 0xff]));
  await driver.captureCommand("data split", "texts --out data --validation 2 --pool 4");
  driver.snapshots["files of data split"] = listFileKeyPaths(driver.resolvePath("data"));
  const text = driver.readText("data/corpus/words.train.txt").slice(0, 1000);
  driver.writeFile("overlapping.jsonl", JSON.stringify({ id: "copied", genre: "words", text }));
  await driver.captureCommand("init (overlap)", "arena --corpus data/corpus --documents overlapping.jsonl");
  const mirror = await driver.startServer((_, response) => response.end("not the official corpus"));
  await driver.captureCommand("data babylm (wrong digest)", "--out official", { HF_ENDPOINT: `http://${mirror}` });
}

async function captureMachine(driver) {
  await driver.captureCommand("setup");
  driver.snapshots["$ setup"] = driver.snapshots["$ setup"].filter((keyPath) => keyPath !== OPTIONAL_ENGINE_KEY);
  // With an empty cache the tensor binding is missing on every machine, so a finding has a `remedy`.
  await driver.captureCommand("doctor (missing binding)", "", { TILTYARD_CACHE: driver.resolvePath("cache") });

  // The mock validator never responds, so the worker is stopped before it connects to the database.
  let connectionCount = 0;
  await using mockValidator = createServer((socket) => {
    connectionCount++;
    socket.on("error", () => {}).resume();
  }).listen(0, "127.0.0.1");
  await once(mockValidator, "listening");
  const address = `127.0.0.1:${mockValidator.address().port}`;
  const worker = driver.startCommand(`worker --validator ${address} --database-url postgres://${address}/jobs`, {
    TILTYARD_WORKER_TOKEN: "0".repeat(64),
  });
  await worker.waitUntil(() => connectionCount > 0);
  driver.captureResult("worker (SIGTERM)", await worker.stopProcess());
}

async function captureRecords(driver) {
  unpackFixture(driver);
  await driver.captureCommand("validator status", "--arena arena");
  await driver.captureCommand("validator status (no arena)", "--arena absent");
  await driver.captureCommand("verify (unknown option)", "--unknown");
  await driver.captureCommand("verify (fixture)", "arena/records");
  await driver.captureCommand("dashboard (export)", "--arena arena --export site");
  const dashboard = driver.startCommand("dashboard --arena arena --port 0");
  await dashboard.waitUntil(({ stdout }) => stdout.endsWith("}\n"));
  driver.captureResult("dashboard (SIGTERM)", await dashboard.stopProcess());

  const eventPath = `events/${listFiles(driver.resolvePath("arena/records/babylm/events"))[0]}`;
  await driver.captureCommand("verify (event file)", `--event arena/records/babylm/${eventPath}`);
  cpSync(driver.resolvePath("arena/records/babylm"), driver.resolvePath("modified"), { recursive: true });
  driver.writeFile(
    `modified/${eventPath}`,
    driver.readText(`modified/${eventPath}`).replace("babylm1/entry", "another/entry"),
  );
  await driver.captureCommand("verify (modified event)", "modified");
}

async function captureBackup(driver) {
  unpackFixture(driver);
  await driver.captureCommand("validator backup", "--arena arena --out arena.tar");
  await driver.captureCommand("validator restore", "arena.tar restored");
  await driver.captureCommand("validator restore (existing state)", "arena.tar arena");
}

async function captureOperator(driver) {
  writeBabylmData(driver, "arena/data");
  const table = {
    corpus: "data/corpus",
    documents: "data/pool.jsonl",
    train_seconds: 600,
    review: false,
    rule: "margin",
  };
  const babylm = { ...table, grader: { ...GRADER_CONFIG, control_seconds: 20 } };
  driver.writeFile("arena/tiltyard.toml", stringify({ babylm }));
  await driver.runCommand("miner new babylm entry --recipe ngram");
  // Fails the control replay, whose budget is shorter, so the entry is held.
  driver.writeFile(
    "entry/train.sh",
    `[ "$TRAIN_BUDGET_SECONDS" -gt 100 ] || exit 1\n${driver.readText("entry/train.sh")}`,
  );
  await driver.runCommand("miner submit --dir entry --arena arena --repo a/entry --wallet.hotkey a");
  await driver.captureCommand("validator run (held)", "--once --arena arena");
  await driver.captureCommand("validator approve", "1 --arena arena");
  await driver.runCommand("validator run --once --arena arena");
  const documents = [1, 2, 3, 4].map((id) => ({ id: `new${id}`, genre: "words", text: generateText(`new${id}`, 5) }));
  driver.writeFile("new.jsonl", documents.map((document) => JSON.stringify(document)).join("\n"));
  await driver.captureCommand("validator rotate-pool", "--arena arena --documents new.jsonl --publish-text");
  await driver.captureCommand("verify (retrain)", "arena/records --retrain --corpus arena/data/corpus");
  await driver.captureCommand("validator reject", "1 --arena arena");
}

function listMembers(name, value) {
  if (typeof value !== "object") return [`${name}: ${typeof value}`];
  // The public members of a zod schema are the keys of its shape.
  if (value.shape) return Object.keys(value.shape).map((key) => `${name}.shape.${key}`);
  return Object.entries(value).flatMap(([key, member]) =>
    typeof member === "object" && !member.shape ? `${name}.${key}: object` : listMembers(`${name}.${key}`, member),
  );
}

/** Types are erased at run time, so their names are read from the source. */
function listExportedNames(source) {
  const lists = [...source.matchAll(/^export (?:type )?\{([^}]*)\}/gm)].flatMap(([, list]) => list.split(","));
  const declarations = [...source.matchAll(/^export (?:async )?(?:type|interface|function|const|class) (\w+)/gm)];
  return sortUnique([
    ...lists.flatMap((item) => /\w+(?=\s*$)/.exec(item) ?? []),
    ...declarations.map(([, name]) => name),
  ]);
}

async function captureLibrary(driver) {
  const { snapshots } = driver;
  unpackFixture(driver);
  renameSync(driver.resolvePath("arena"), driver.resolvePath("season"));
  const indexUrl = pathToFileURL(join(driver.checkout, "src/index.ts"));
  const library = await import(indexUrl.href);
  snapshots["exported names"] = listExportedNames(readFileSync(indexUrl, "utf8"));
  snapshots["exported values"] = sortUnique(
    Object.entries(library).flatMap(([name, value]) => listMembers(name, value)),
  );

  const store = library.readStore(driver.resolvePath("season/records/babylm"));
  const index = await store.index(0);
  const event = await store.event(JSON.parse(index.lines.at(-1)).event_id);
  const { kind, units, rules: rulebook } = event;
  const places = library.places([{ hotkey: "champion", vacated: false }], rulebook, () => true);
  const { repo, revision, weights_sha256: digest } = event.king;
  snapshots["readStore()"] = Object.keys(store).sort();
  snapshots["return values"] = listKeyPaths({
    index,
    places,
    judge: library.judge({
      rules: library.babylmRules,
      rulebook,
      kind,
      seed: { duelId: event.duel_id, entropy: event.seed },
      units,
    }),
    weightsOf: library.weightsOf(places),
    refOf: library.refOf(repo, revision),
    parseCommitment: library.parseCommitment(
      library.formatCommitment({ competition: "babylm", repo, revision, digest }),
    ),
    readDocuments: await library.readDocuments(driver.resolvePath("season/data/pool.jsonl")),
  });

  const [, program] = /^```js\n(.*?)^```/ms.exec(readFileSync(join(driver.checkout, "docs/library.md"), "utf8"));
  driver.writeFile("example.mjs", program.replace('"tiltyard"', JSON.stringify(indexUrl.href)));
  const { exitCode, stdout, stderr } = await driver.startProcess(process.execPath, ["example.mjs"]).completion;
  if (exitCode !== 0) throw new Error(`the program in docs/library.md exited with ${exitCode}:\n${stderr}`);
  snapshots["stdout of docs/library.md"] = stdout.split("\n");
}

export const SCENARIOS = {
  demo: captureDemo,
  grader: captureGrader,
  policy: capturePolicy,
  "babylm miner": captureBabylmMiner,
  "vector miner": captureVectorMiner,
  classroom: captureClassroom,
  data: captureData,
  machine: captureMachine,
  records: captureRecords,
  library: captureLibrary,
  backup: captureBackup,
  operator: captureOperator,
};
