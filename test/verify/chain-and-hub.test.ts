// The checks that query a chain or a hub.
import { expect, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { openHub } from "../../src/hub/open.ts";
import { formatCommitment } from "../../src/ladder/commitment.ts";
import { refOf } from "../../src/ladder/ids.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { verify } from "../../src/verify/verify.ts";
import { createSubtensorFixture } from "../chain/adapters.ts";
import { NETUID } from "../chain/node.ts";
import { startHubServer, TOKEN } from "../hub/server.ts";
import { createContender, createSeason, publishSeason } from "../records/season.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory } from "../support/index.ts";

async function verifySeason(season, options) {
  const { dir: directory } = await publishSeason(createFastTestDirectory(), season);
  return (await verify({ store: directory, getCompetition, ...options })).stores[0];
}

test("--chain checks the seed's hash and the commitment at a node", async (context) => {
  const { chain, node, registerSigner } = await createSubtensorFixture(context);
  const miner = await registerSigner("miner");
  const text = formatCommitment({ ...createContender("team-1/policy"), competition: "vector" });
  const { block } = await chain.commit(miner, text);
  node.advance();
  const hash = await chain.getBlockHash(block + 1);
  const verifyWithEntrant = (entrant, options) => {
    const seasonOptions = {
      files: false,
      steps: [1],
      getBlockHash: () => hash,
      entrant: { hotkey: miner.address, block, ...entrant },
    };
    const manifest = { chain: { network: "test", netuid: NETUID } };
    return verifySeason({ ...createSeason({ ...seasonOptions, ...options }), manifest }, { chain: node.url });
  };

  expect(await verifyWithEntrant()).toMatchObject({
    status: "verified",
    checked: expect.arrayContaining(["each commitment against the chain"]),
  });
  expect(
    (await verifyWithEntrant({}, { getBlockHash: () => `0x${computeSha256("chosen")}` })).problem.message,
  ).toContain("seed.hash");
  expect((await verifyWithEntrant({ digest: computeSha256("other") })).problem.message).toContain("commitment.digest");
  expect((await verifyWithEntrant({ block: block + 1000 })).cannot_check_here).toEqual([
    expect.stringContaining("has not finalized"),
  ]);
});

test("a local chain is read only from an arena directory that contains one", async () => {
  const season = createSeason({ files: false, steps: [1] });
  await expect(verifySeason(season, { chain: createTestDirectory() })).rejects.toThrow(
    "contains no local-chain; this store uses a local chain",
  );
});

test("--weights fetches by digest, only from a hub that the user names, and with no token", async () => {
  const server = await startHubServer();
  const hub = await openHub({ url: server.url, directory: "", token: TOKEN });
  const weights = createRandomWeights(1);
  const repo = "miner/policy";
  const revision = await hub.upload({
    repo,
    directory: createTestDirectory({ "model.safetensors": weights }),
    paths: ["model.safetensors"],
  });
  await hub.publish(repo);
  const verifyWithEntrant = (entrant, options) => {
    const season = createSeason({
      files: false,
      steps: [1],
      entrant: { ...refOf(repo, revision), digest: computeSha256(weights), ...entrant },
    });
    return verifySeason({ ...season, manifest: { hub: server.url } }, { weights: true, ...options });
  };

  server.requests.length = 0;
  expect((await verifyWithEntrant()).cannot_check_here).toEqual([expect.stringContaining("--hub")]);
  expect(server.requests).toEqual([]);
  expect((await verifyWithEntrant({}, { hub: server.url })).checked).toContain("each entry's files against its digest");
  expect(JSON.stringify(server.requests)).not.toContain(TOKEN);
  expect((await verifyWithEntrant({ digest: computeSha256("other") }, { hub: server.url })).problem.message).toContain(
    "should have been refused",
  );
  expect((await verifyWithEntrant(refOf("gone/policy", revision), { hub: server.url })).status).toBe("incomplete");
});
