import { join } from "node:path";
import { expect, test } from "vitest";
import { computeFileSha256 } from "../../src/base/hash.ts";
import { openLocalHub } from "../../src/hub/local.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const ENTROPY = `7:0x${"ab".repeat(32)}`;

function createEntries() {
  return createTestDirectory({
    "a/model.safetensors": createRandomWeights(1),
    "b/model.safetensors": createRandomWeights(2),
    "short/model.safetensors": "7 bytes",
    "misnamed/weights.safetensors": createRandomWeights(3),
    "arena/tiltyard.toml": '[vector]\ntasks = ["place_block"]\nruns_per_task = 2',
  });
}

test("a standalone duel writes a verifiable store and does not overwrite one", async () => {
  const cwd = createEntries();
  const runDuel = (out) =>
    runCli(["duel", "a", "b", "--arena", "arena", "--out", out, "--entropy", ENTROPY, "--no-clips", "--json"], {
      cwd,
    });
  const { code, json, stderr } = await runDuel("out");
  expect(code, stderr).toBe(0);
  expect(json).toMatchObject({
    kind: "duel",
    dethroned: false,
    seed: { block: 7 },
    verdict: { delta_points: 0, sign_test_p: 1 },
  });
  expect(json.units).toHaveLength(2);
  expect((await runCli(["verify", join(cwd, "out"), "--replay", "--json"])).json.status).toBe("verified");
  expect(await runDuel("out")).toMatchObject({ code: 2, json: { error: expect.stringContaining("is not empty") } });
});

test.each(["short", "misnamed"])(
  "miner check, duel and the validator refuse the %s entry with the same message",
  async (name) => {
    const cwd = createEntries();
    const runJson = (...args) => runCli([...args, "--json"], { cwd });
    const check = await runJson("miner", "check", "--dir", name);
    expect(check.code).toBe(1);
    expect(await runJson("duel", "a", name, "--out", "out")).toMatchObject({
      code: 1,
      json: { error: `${name} is refused: ${check.json.refused}` },
    });

    const file = name === "short" ? "model.safetensors" : "weights.safetensors";
    const revision = await openLocalHub({ directory: join(cwd, "arena") }).upload({
      repo: "some/entry",
      directory: join(cwd, name),
      paths: [file],
    });
    const digest = await computeFileSha256(join(cwd, name, file));
    await runJson(
      "miner",
      "commit",
      "--arena",
      "arena",
      "--repo",
      "some/entry",
      "--revision",
      revision,
      "--digest",
      digest,
      "--wallet.hotkey",
      "some",
    );
    const season = await runJson("validator", "run", "--once", "--arena", "arena");
    expect(season.json.competitions[0].entries).toMatchObject([{ status: "refused", reason: check.json.refused }]);
  },
);
