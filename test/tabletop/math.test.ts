import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { atan2, cos, sin } from "../../src/tabletop/math.ts";
import { Random } from "../../src/tabletop/random.ts";

const createFloatArbitrary = (limit) => fc.integer({ min: -1e9, max: 1e9 }).map((integer) => (integer * limit) / 1e9);

test("sin, cos and atan2 match Math to 12 decimal places", async () => {
  const property = fc.property(
    createFloatArbitrary(30),
    createFloatArbitrary(2),
    createFloatArbitrary(2),
    (angle, y, x) => {
      expect(sin(angle)).toBeCloseTo(Math.sin(angle), 12);
      expect(cos(angle)).toBeCloseTo(Math.cos(angle), 12);
      expect(atan2(y, x)).toBeCloseTo(Math.atan2(y, x), 12);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
  expect([atan2(0, 0), atan2(0, -1)]).toEqual([0, Math.PI]);
});

test("only the unhashed clip renderer uses implementation-defined Math functions", () => {
  const root = join(packageRoot, "src/tabletop");
  const inexactPattern = /Math\.(a?sinh?|a?cosh?|a?tanh?|atan2|pow|exp|log\w*|hypot|cbrt|random)\(| \*\* \S/;
  const readCode = (file) => readFileSync(join(root, file), "utf8").replace(/\/\/.*/g, "");
  expect(globSync("**/*.ts", { cwd: root }).filter((file) => inexactPattern.test(readCode(file)))).toEqual([
    join("render", "rasterizer.ts"),
  ]);
});

test("consecutive seeds produce uniform draws, and named streams differ", () => {
  const counts = [0, 0, 0, 0, 0, 0];
  for (let seed = 0; seed < 6000; seed++) counts[new Random(seed, "goal").nextInt(6)]++;
  for (const count of counts) expect(Math.abs(count - 1000)).toBeLessThan(110);
  expect(new Random(1, "goal").nextFloat()).not.toBe(new Random(1, "poses").nextFloat());
});
