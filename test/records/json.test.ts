import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { formatCsv } from "../../src/records/csv.ts";
import { formatCanonicalJson, formatPrettyJson } from "../../src/records/json.ts";
import { requireDevelopmentData } from "../support/index.ts";

test("Attune's store files round-trip byte for byte", (context) => {
  const store = requireDevelopmentData(context, "attune/store");
  const files = ["head.json", ...readdirSync(join(store, "events")).map((name) => `events/${name}`)];
  for (const text of files.map((path) => readFileSync(join(store, path), "utf8"))) {
    expect(formatPrettyJson(JSON.parse(text))).toBe(text);
  }
  for (const line of readFileSync(join(store, "index-0000.jsonl"), "utf8").trimEnd().split("\n")) {
    expect(formatCanonicalJson(JSON.parse(line))).toBe(line);
  }
});

test.each([
  [{ king_score: 1, wins: 1 }, '{"king_score":1.0,"wins":1}'],
  [{ scores: { king: { average: 0, task: -2 } } }, '{"scores":{"king":{"average":0.0,"task":-2.0}}}'],
  [[0.0001, 0.00001, 1.5e-7, 2e-30, 1e16], "[0.0001,1e-05,1.5e-07,2e-30,1e+16]"],
  [{ b: "é😀\u007f\n", 10: [], 9: {} }, '{"10":[],"9":{},"b":"\\u00e9\\ud83d\\ude00\\u007f\\n"}'],
])("%j serialises like Python's json.dumps", (value, text) => {
  expect(formatCanonicalJson(value)).toBe(text);
});

test("a non-finite number is rejected", () => {
  expect(() => formatPrettyJson({ score: Number.NaN })).toThrow("cannot contain the non-finite number NaN");
});

test("any JSON value serialises to ASCII and round-trips", async () => {
  const roundTrip = fc.property(fc.jsonValue({ stringUnit: "binary" }), (generated) => {
    const value = JSON.parse(JSON.stringify(generated));
    for (const text of [formatCanonicalJson(value), formatPrettyJson(value)]) {
      expect(text).toMatch(/^[\n -~]*$/);
      expect(JSON.parse(text)).toEqual(value);
    }
  });
  await fc.assert(roundTrip, { seed: 8, numRuns: 300 });
});

test("CSV escapes formula-like and number-like strings, and leaves numbers unquoted", () => {
  const cells = ["=1+1", " @SUM(A1)", "-2", "+x", "\tx", "12e45678", 'a,"b"\nc', "é", -2.5, true, null];
  expect(formatCsv([cells])).toBe(
    `\uFEFF"'=1+1","' @SUM(A1)","'-2","'+x","'\tx","'12e45678","a,""b""\nc","é",-2.5,true,\r\n`,
  );
});
