import { join } from "node:path";
import { expect, test } from "vitest";
import { termsSchema } from "../../src/ladder/terms.ts";
import { openStoreWriter, publishCompetitions } from "../../src/records/writer.ts";
import { createSubtensorFixture } from "../chain/adapters.ts";
import { NETUID } from "../chain/node.ts";
import { startHubServer, TOKEN } from "../hub/server.ts";
import { createConstantPolicyEntry } from "../support/constant-policy.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

test("submits to a local arena, once per hotkey", async () => {
  const arena = createTestDirectory({ "tiltyard.toml": "[vector]\n" });
  const runMiner = (...args) => runCli(["miner", ...args, "--arena", arena, "--wallet.hotkey", "alice"]);
  const runSubmit = (value) =>
    runMiner("submit", "--dir", createConstantPolicyEntry(value), "--repo", "alice/policy", "--json");
  expect(await runSubmit(Number.NaN)).toMatchObject({ code: 1, json: { error: expect.stringContaining("NaN") } });
  const { code, json } = await runSubmit(1);
  expect([code, json]).toMatchObject([0, { competition: "vector", published: true }]);
  expect((await runSubmit(2)).code).toBe(1);
  const { stdout } = await runMiner("status");
  expect(stdout).toContain(json.hotkey);
  expect(stdout).toMatch(/vector +alice\/policy@\w{8} +committed/);
});

test("submits to a public arena without a config file, against its published rules, after confirmation", async (context) => {
  const [{ node, registerSigner }, server] = [await createSubtensorFixture(context), await startHubServer()];
  const alice = await registerSigner("alice");
  const records = createTestDirectory();
  const writer = await openStoreWriter(join(records, "vector"), {
    signer: await registerSigner("validator"),
    competition: "vector",
  });
  const rules = { ...termsSchema.parse({}), competition: "vector", settings: {} };
  await writer.publishManifest({ rules, chain: { network: "finney", netuid: NETUID }, hub: server.url });
  await publishCompetitions(records, ["vector"]);

  const flags = [
    "--network",
    node.url,
    "--netuid",
    `${NETUID}`,
    "--wallet.path",
    node.walletsDirectory,
    "--wallet.hotkey",
    "alice",
  ];
  const options = { cwd: createTestDirectory(), env: { HF_TOKEN: TOKEN, HF_ENDPOINT: server.url } };
  const runSubmit = (...extraArgs) =>
    runCli(
      [
        "miner",
        "submit",
        "--dir",
        createConstantPolicyEntry(1),
        "--repo",
        "alice/policy",
        "--json",
        ...flags,
        ...extraArgs,
      ],
      options,
    );
  for (const [extraArgs, message] of [
    [["--yes"], /--store, or pass its architecture/],
    [["--yes", "--architecture", "vector_v1.1"], /vector_v1\.1\.json/],
    [["--yes", "--store", records, "--netuid", "8"], /not the store of vector on this network's subnet 8/],
    [["--architecture", "tabletop_v1"], /pass --yes/],
  ]) {
    expect(await runSubmit(...extraArgs)).toMatchObject({ code: 2, json: { error: expect.stringMatching(message) } });
  }
  expect(node.calls).toEqual([]);

  const result = await runSubmit("--yes", "--store", records);
  expect(result).toMatchObject({ code: 0, json: { hotkey: alice.address, published: true } });
  expect(result.stdout + result.stderr).not.toContain(TOKEN);
  expect(node.calls).toMatchObject([{ sender: alice.address, name: "set_commitment" }]);
  expect(server.repos.get("alice/policy").private).toBe(false);
});
