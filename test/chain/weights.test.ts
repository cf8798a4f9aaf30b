import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { computeRevealBlock } from "../../src/chain/subtensor-weights.ts";
import { encryptTimelock } from "../../src/chain/timelock.ts";
import { isSameWeights, toChainWeights } from "../../src/chain/weights.ts";
import { requireDevelopmentData } from "../support/index.ts";
import { decryptTimelock } from "./node.ts";

const roundShares = (shares) => [...toChainWeights(new Map(shares.entries())).values()];

test("rounds weights as the Bittensor SDK does", () => {
  expect(roundShares([0.7, 0.12, 0.09, 0.06, 0.03])).toEqual([65_535, 11_235, 8426, 5617, 2809]);
  expect(roundShares([700, 0, 300, 1e-9])).toEqual([65_535, 28_086]);
  expect(roundShares([131_070, 5, 7])).toEqual([65_535, 2, 4]);
  for (const invalidShares of [[], [0], [1, -1], [1, Number.NaN], [Infinity]])
    expect(() => roundShares(invalidShares)).toThrow(RangeError);
});

test("toChainWeights is idempotent", async () => {
  const shares = fc.array(fc.double({ min: 1e-9, max: 1, noNaN: true }), { minLength: 1 });
  await fc.assert(
    fc.property(shares, (values) => {
      const weights = toChainWeights(new Map(values.entries()));
      return (
        isSameWeights(weights, toChainWeights(weights)) && !isSameWeights(weights, new Map([...weights, [999, 1]]))
      );
    }),
    { seed: 1 },
  );
});

test.for([
  [1000, {}, 1360],
  [1358, {}, 1360],
  [1359, {}, 1720],
  [1400, {}, 1761],
  [1100, { pendingEpochAt: 1200 }, 1200],
  [1100, { revealPeriodEpochs: 3 }, 2080],
])("weights submitted after block %i with %j are revealed at block %i", ([head, overrides, block]) => {
  const epochs = { lastEpochBlock: 1000, pendingEpochAt: 0, tempo: 360, revealPeriodEpochs: 1, ...overrides };
  expect(computeRevealBlock(head, epochs)).toBe(block);
});

test.for([
  [1359, 1360],
  [1360, 1720],
  [1361, 1720],
  [1720, 2080],
])("weights planned at block 1358 and included in block %i are revealed at block %i", ([inclusionBlock, block]) => {
  const epochs = { lastEpochBlock: 1000, pendingEpochAt: 0, tempo: 360, revealPeriodEpochs: 1 };
  expect(computeRevealBlock(1358, epochs, inclusionBlock)).toBe(block);
});

test("reproduces a ciphertext that a real runtime decrypted", (context) => {
  const readme = readFileSync(requireDevelopmentData(context, "subtensor/README.md"), "utf8");
  const randomness = { key: Buffer.alloc(32, 1), sigma: Buffer.alloc(32, 2), nonce: Buffer.alloc(12, 3) };
  expect(encryptTimelock(Buffer.from("timelock test"), 1000, randomness).toString("hex")).toBe(
    /Ciphertext \(257 bytes\): `(\w+)`/.exec(readme)[1],
  );
});

test("a timelock decrypts only with its round's signature", () => {
  const secret = Uint8Array.from([1, 2, 3]);
  expect(decryptTimelock(new Uint8Array(encryptTimelock(secret, 1000)))).toEqual(secret);
  expect(() => decryptTimelock(new Uint8Array(encryptTimelock(secret, 1001)))).toThrow(/authenticate/);
});
