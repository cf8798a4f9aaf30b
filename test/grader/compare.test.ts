import { join } from "node:path";
import { expect, test } from "vitest";
import { compareResults } from "../../src/grader/output/compare.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

/** Creates a directory whose `result.json` has one document for each value in `bpbs`. */
function writeResult(bpbs, getOverrides = () => ({})) {
  const per_document = bpbs.map((bpb, index) => {
    const document = {
      id: `d${index}`,
      genre: index ? "prose" : "talk",
      sha256: `${index}`,
      bytes: 1000,
      ...getOverrides(index),
    };
    return { ...document, nats: bpb * Math.LN2 * document.bytes };
  });
  return createTestDirectory({ "result.json": JSON.stringify({ status: "completed", details: { per_document } }) });
}

test("pairing resolves a difference far below the variance between documents", async () => {
  const [a, b] = [writeResult([1, 2, 3, 4]), writeResult([0.99, 1.98, 2.97, 3.96])];
  const { code, json } = await runCli(["compare", a, join(b, "result.json"), "--json"]);
  expect(code).toBe(0);
  expect(json).toMatchObject({ better: "b", wins: { a: 0, b: 4 }, per_genre: { talk: { interval: null } } });
  // The paired t interval of -0.01, -0.02, -0.03 and -0.04.
  expect(json.interval).toEqual([expect.closeTo(-0.04554, 5), expect.closeTo(-0.00446, 5)]);
  expect((await compareResults(b, a)).better).toBe("a");
  expect((await runCli(["compare", a, b])).stdout).toMatch(/all +4 +2\.5000 +2\.4750 +-0\.0250 .*B is better/s);
});

test("weights documents by bytes, and reports no winner if the interval contains 0", async () => {
  const getSizeOverride = (index) => ({ bytes: index ? 1000 : 8000 });
  const comparison = await compareResults(
    writeResult([2, 2, 2], getSizeOverride),
    writeResult([2.1, 1.8, 1.8], getSizeOverride),
  );
  expect(comparison).toMatchObject({ difference: expect.closeTo(0.04), b_bpb: expect.closeTo(2.04), better: null });
});

test("rejects results that cannot be paired", async () => {
  const a = writeResult([1, 2]);
  const writeRawResult = (value) => createTestDirectory({ "result.json": JSON.stringify(value) });
  await expect(compareResults(a, writeResult([1]))).rejects.toThrow('"d1" is in');
  await expect(compareResults(writeResult([1]), a)).rejects.toThrow('"d1" is in');
  await expect(
    compareResults(
      a,
      writeResult([1, 2], () => ({ sha256: "x" })),
    ),
  ).rejects.toThrow("different text");
  await expect(compareResults(a, writeRawResult({ status: "failed", error: "it crashed" }))).rejects.toThrow(
    "it crashed",
  );
  await expect(compareResults(a, writeRawResult({ status: "completed", details: {} }))).rejects.toThrow(
    "no details.per_document",
  );
  await expect(compareResults(a, createTestDirectory())).rejects.toThrow("result.json does not exist");
});
