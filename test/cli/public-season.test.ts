// A season through the real command line and the real adapters, against a mock Subtensor node and a mock Hub server.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { NETUID, startNode, writeHotkey } from "../chain/node.ts";
import { startHubServer, TOKEN } from "../hub/server.ts";
import { createConstantPolicyEntry } from "../support/constant-policy.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { LAUNCHER_PATH, runCli } from "../support/index.ts";

const API_KEY = "nodeKeyThatMustNotLeak";
const TEMPO = 40;
/** The rate limit defers the weights until this block, which is after the last duel. */
const WEIGHTS_BLOCK = 30;
/** The time at which weights sent in WEIGHTS_BLOCK are timelocked to drand round 1000, which the node can decrypt. */
const WEIGHTS_TIME_MS = (1_692_803_367 + 3 * 1000 - 12 * (TEMPO + 3 - WEIGHTS_BLOCK)) * 1000;
const PIN_WEIGHTS_CLOCK = `if (require("node:worker_threads").workerData?.rewardConfigs) Date.now = () => ${WEIGHTS_TIME_MS};`;

async function createSubnet(context) {
  const node = await startNode(context);
  const hotkeys = ["owner", "validator", "ann", "bob"].map((name) => writeHotkey(node, name));
  for (const hotkey of hotkeys) node.register(hotkey);
  node.set("SubnetOwnerHotkey", hotkeys[0]);
  node.set("CommitRevealWeightsEnabled", true);
  node.set("Tempo", TEMPO);
  node.set("WeightsSetRateLimit", BigInt(WEIGHTS_BLOCK) - node.get("LastUpdate")[1]);
  node.advance();
  return { node, hotkeys };
}

function startValidator(arena, env) {
  const child = spawn(process.execPath, [LAUNCHER_PATH, "validator", "run", "--arena", arena], {
    env: { ...process.env, ...env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  onTestFinished(() => child.kill("SIGKILL"));
  const lines = [];
  createInterface(child.stderr).on("line", (line) => lines.push(line));
  const closed = once(child, "close");
  return {
    lines,
    /** Waits for and returns the first log line that contains `fields`. */
    async waitForLogLine(fields) {
      const expected = expect.objectContaining(fields);
      const findLine = () => lines.map((line) => JSON.parse(line)).find((line) => expected.asymmetricMatch(line));
      await expect.poll(() => findLine() ?? child.exitCode !== null, { timeout: 300_000, interval: 200 }).toBeTruthy();
      expect(findLine(), lines.join("\n")).toBeDefined();
      return findLine();
    },
    stop: () => child.kill("SIGTERM") && closed,
  };
}

test("a public season retries Hub outages, sets timelocked weights and leaks no secret", {
  timeout: 900_000,
}, async (context) => {
  const [{ node, hotkeys }, hub] = [await createSubnet(context), await startHubServer()];
  const [, signer, ann, bob] = hotkeys;
  const arena = createFastTestDirectory();
  const records = join(arena, "records");
  writeFileSync(join(arena, "clock.cjs"), PIN_WEIGHTS_CLOCK);
  writeFileSync(
    join(arena, "tiltyard.toml"),
    `network = "${node.url}/${API_KEY}"
    netuid = ${NETUID}
    wallet = { hotkey = "validator", path = "${node.walletsDirectory}" }
    validator = { poll_seconds = 0.5, metrics_port = 0 }
    vector = { tasks = ["press_button"], runs_per_task = 1 }`,
  );
  const env = { HF_TOKEN: TOKEN, HF_ENDPOINT: hub.url };
  const validator = startValidator(arena, { ...env, NODE_OPTIONS: `--require ${join(arena, "clock.cjs")}` });
  const { url: metricsUrl } = await validator.waitForLogLine({ msg: "serving /metrics and /health" });

  const outputs = [];
  async function runJson(...args) {
    const { code, json, stdout, stderr } = await runCli([...args, "--json"], { cwd: node.walletsDirectory, env });
    expect(code, stderr).toBe(0);
    outputs.push(stdout, stderr);
    return json;
  }
  async function submitPolicy(name, value) {
    const flags = ["--network", node.url, "--netuid", `${NETUID}`, "--wallet.path", ".", "--wallet.hotkey", name];
    const entry = ["--dir", createConstantPolicyEntry(value), "--repo", `${name}/policy`, "--store", records];
    await runJson("miner", "submit", ...entry, ...flags, "--yes");
    node.advance();
  }

  await submitPolicy("ann", 0.01);
  await validator.waitForLogLine({ entry: 1, status: "crowned" });

  const requestTimesMs = [];
  hub.intercept = ({ url }, response) => {
    if (!url.startsWith("/api/models/ann/policy/revision/") || requestTimesMs.push(Date.now()) > 2) return false;
    return requestTimesMs.length === 1
      ? response.writeHead(429, { "retry-after": "2" }).end()
      : response.writeHead(503).end();
  };
  await submitPolicy("bob", 0.02);
  await validator.waitForLogLine({ entry: 2, status: "duelled" });
  expect(requestTimesMs[1] - requestTimesMs[0]).toBeGreaterThanOrEqual(1900);
  const pauses = validator.lines.flatMap((line) => /returned HTTP (\d+).*the queue is paused/.exec(line)?.[1] ?? []);
  expect(pauses).toEqual(["429", "503"]);

  node.advance(WEIGHTS_BLOCK - node.getBestBlockNumber());
  await validator.waitForLogLine({ news: "pending-reveal" });
  expect(node.get("Weights", 1)).toEqual([]);
  node.advance(TEMPO + 10 - node.getBestBlockNumber());
  await validator.waitForLogLine({ news: "revealed" });
  expect(node.get("Weights", 1)).toEqual([
    [0, 65_535],
    [2, 28_086],
  ]);
  expect(node.calls.map(({ sender, name }) => [sender, name])).toEqual([
    [ann, "set_commitment"],
    [bob, "set_commitment"],
    [signer, "commit_timelocked_mechanism_weights"],
  ]);
  expect((await (await fetch(`${metricsUrl}/health`)).json()).problems).toEqual([]);
  expect(await validator.stop()).toEqual([0, null]);

  expect((await runJson("miner", "status", "--hotkey", ann, "--store", records)).entries).toMatchObject([
    { status: "crowned", king: true, share: 0.3 },
  ]);
  expect((await runJson("verify", records, "--signer", signer)).status).toBe("verified");

  const files = readdirSync(arena, { recursive: true, withFileTypes: true })
    .filter((file) => file.isFile() && file.name !== "tiltyard.toml")
    .map((file) => readFileSync(join(file.parentPath, file.name), "latin1"));
  const seeds = ["validator", "ann"].map(
    (name) => JSON.parse(readFileSync(join(node.walletsDirectory, "default/hotkeys", name), "utf8")).secretSeed,
  );
  const texts = [...files, ...validator.lines, ...outputs];
  for (const secret of [TOKEN, API_KEY, ...seeds.map((seed) => seed.slice(2))])
    expect(
      texts.some((text) => text.includes(secret)),
      secret,
    ).toBe(false);
});
