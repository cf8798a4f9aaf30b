// The figures here were computed with the original ladder's own functions.
import { describe, expect, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { toChainWeights } from "../../src/chain/weights.ts";
import { formatCommitment, parseCommitment } from "../../src/ladder/commitment.ts";
import { duelId, eventId, refOf } from "../../src/ladder/ids.ts";
import { computeSharesByUid, places, weightsOf } from "../../src/ladder/rewards.ts";
import { termsSchema } from "../../src/ladder/terms.ts";

test("a commitment has one canonical encoding of at most 128 bytes", () => {
  const commitment = {
    competition: "vector",
    repo: "alice/policy",
    revision: "0123456789abcdef0123456789abcdef01234567",
    digest: computeSha256(""),
  };
  const text = "vector:alice/policy@ASNFZ4mrze8BI0VniavN7wEjRWc.47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU";
  expect(formatCommitment(commitment)).toBe(text);
  expect(parseCommitment(` ${text}\n`)).toEqual(commitment);
  expect(parseCommitment(`${text.slice(0, -1)}V`)).toBeUndefined();
  expect(parseCommitment(text.padEnd(128))).toEqual(commitment);
  expect(parseCommitment(text.padEnd(129))).toBeUndefined();
  expect(formatCommitment({ ...commitment, repo: `a/${"b".repeat(47)}` })).toHaveLength(128);
  expect(() => formatCommitment({ ...commitment, repo: `a/${"b".repeat(48)}` })).toThrow("exceeding the limit of 49");
});

test("keys, duel ids and event ids match the reference values", () => {
  const king = refOf("robotensor/vector-zero-policy", "1".padStart(40, "0"));
  const challenger = refOf("robotensor/vector-replay-policy", "2".padStart(40, "0"));
  expect([king.key, challenger.key]).toEqual(["86d7ad9c79a6592a", "5b198df3b615b746"]);
  const duel = duelId(1, challenger, king);
  expect(duel).toBe("e31c33d556a4a6a21b4d1329b03485b03fbe09e41636ce7b30a5d425fe42b963");
  expect(eventId("duel", 2, duel)).toBe("2a3eb0fcdb192beef19161c430bfdbb4a4a6d53542d8ca2d573ca44f627a1339");
  expect(eventId("genesis", 1, duelId(1, king, null))).toBe(
    "114a9c7584815b402cad0ffc1a07d21e452133d0d38f7300333448626c01a6a4",
  );
  expect(eventId("vacate", 3, challenger.key)).toBe("c06940a9c36e08033a263529a301ff425cc18f39c65219f09dcece7ab56a9fe7");
});

describe("rewards", () => {
  const createCrowning = (hotkey) => ({ hotkey, vacated: false });
  const computeWeights = (...crownings) =>
    weightsOf(places(crownings, termsSchema.parse({}), (hotkey) => hotkey !== "deregistered"));
  const expectWeightsCloseTo = (weights, burn) => ({
    weights: Object.fromEntries(Object.entries(weights).map(([hotkey, weight]) => [hotkey, expect.closeTo(weight, 6)])),
    burn: expect.closeTo(burn, 6),
  });

  test("the four newest champions are paid, and their on-chain weights match the reference values", () => {
    const weights = computeWeights(...["a", "b", "c", "d", "e"].map(createCrowning));
    expect(weights).toEqual(expectWeightsCloseTo({ a: 0.12, b: 0.09, c: 0.06, d: 0.03 }, 0.7));
    const uids = new Map(["owner", "a", "b", "c", "d"].map((hotkey, uid) => [hotkey, uid]));
    expect([...toChainWeights(computeSharesByUid(weights, { uids, owner: "owner" })).values()]).toEqual([
      65535, 11235, 8426, 5617, 2809,
    ]);
    expect(() => computeSharesByUid(weights, { uids, owner: "absent" })).toThrow("owner's hotkey is not registered");
  });

  test("the split is normalised over filled ranks, and a crowning without a hotkey is skipped", () => {
    expect(computeWeights(createCrowning("a"), createCrowning(null), createCrowning("b"))).toEqual(
      expectWeightsCloseTo({ a: 0.171429, b: 0.128571 }, 0.7),
    );
    expect(computeWeights()).toEqual({ weights: {}, burn: 1 });
  });

  test("vacated and deregistered champions occupy a rank whose share is burned", () => {
    expect(computeWeights(createCrowning("a"), { hotkey: "b", vacated: true }, createCrowning("deregistered"))).toEqual(
      expectWeightsCloseTo({ a: 0.133333 }, 0.866667),
    );
  });

  test("the shares of one hotkey are summed", () => {
    expect(computeWeights(...["a", "b", "a", "c"].map(createCrowning))).toEqual(
      expectWeightsCloseTo({ a: 0.18, b: 0.09, c: 0.03 }, 0.7),
    );
  });
});
