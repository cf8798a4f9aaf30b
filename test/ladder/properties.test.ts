import * as fc from "fast-check";
import { expect, test } from "vitest";
import { formatCommitment, parseCommitment } from "../../src/ladder/commitment.ts";
import { createDrawStream } from "../../src/ladder/draws.ts";

const createHexArbitrary = (byteCount) =>
  fc.uint8Array({ minLength: byteCount, maxLength: byteCount }).map((value) => Buffer.from(value).toString("hex"));
const name = fc.stringMatching(/^[A-Za-z0-9][A-Za-z0-9._-]{0,20}$/);
const commitment = fc.record({
  competition: fc.constantFrom("vector", "babylm"),
  repo: fc.tuple(name, name).map((parts) => parts.join("/")),
  revision: createHexArbitrary(20),
  digest: createHexArbitrary(32),
});

test("parseCommitment inverts formatCommitment", async () => {
  await fc.assert(
    fc.property(commitment, (value) => void expect(parseCommitment(formatCommitment(value))).toEqual(value)),
    { seed: 1 },
  );
});

test("changing one character parses to a different commitment or undefined, and never throws", async () => {
  const property = fc.property(
    commitment,
    fc.nat(),
    fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
    (value, position, character) => {
      const text = formatCommitment(value);
      const index = position % text.length;
      fc.pre(text[index] !== character);
      expect(parseCommitment(text.slice(0, index) + character + text.slice(index + 1))).not.toEqual(value);
    },
  );
  await fc.assert(property, { seed: 2, numRuns: 2000 });
});

test("draws are uniform, and depend on the seed", () => {
  const sampleDraws = (block) => {
    const draw = createDrawStream("test", { duelId: "d", entropy: { block, hash: "0xab" } }, "stream");
    return Array.from({ length: 6000 }, () => draw(6));
  };
  for (const group of Map.groupBy(sampleDraws(1), (value) => value).values())
    expect(Math.abs(group.length - 1000)).toBeLessThan(100);
  expect(sampleDraws(1)).not.toEqual(sampleDraws(2));
});
