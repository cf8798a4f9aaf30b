import { expect, test } from "vitest";
import { z } from "zod";
import { parseInput } from "../../src/base/schema.ts";

const schema = z.strictObject({ vector: z.strictObject({ margin: z.number(), level: z.int() }).partial().optional() });

test("an unknown key is an error that suggests the nearest", () => {
  expect(() => parseInput(schema, { vector: { margn: 3 } }, "a.toml")).toThrow(
    'a.toml: unknown key "vector.margn"; did you mean "vector.margin"?',
  );
});

test("a wrong value is named by its path", () => {
  expect(() => parseInput(schema, { vector: { level: "2" } }, "a.toml")).toThrow(/a\.toml: vector\.level: .*number/);
});

test("a top-level key inside a table gets an error that says to move it", () => {
  expect(() => parseInput(schema.extend({ netuid: z.int().optional() }), { vector: { netuid: 3 } }, "a.toml")).toThrow(
    '"netuid" belongs at the top level',
  );
});

test("only the first few of many unknown keys are named", () => {
  const keys = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`key${index}`, 0]));
  expect(() => parseInput(schema, keys, "a.toml")).toThrow(/"key4"[^;]*; did you mean "vector"\?$/);
});
