import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { getGoals, TASK_NAMES } from "../../src/tabletop/index.ts";
import { TOLERANCES } from "../../src/tabletop/tasks/tolerances.ts";

const manual = readFileSync(join(packageRoot, "docs/tasks.md"), "utf8");

test.each(TASK_NAMES)("docs/tasks.md contains %s's image, goal count and tolerances", (task) => {
  const section = manual.split(/^##+ /m).find((text) => text.startsWith(`\`${task}\``));
  expect(section).toContain(`(images/${task}.webp)`);
  expect(existsSync(join(packageRoot, `docs/images/${task}.webp`))).toBe(true);
  expect(section).toContain(` ${getGoals(task).length} goals`);
  const source = readFileSync(join(packageRoot, `src/tabletop/tasks/${task.replace("_", "-")}.ts`), "utf8");
  for (const [name, { metres, radians }] of Object.entries(TOLERANCES)) {
    if (!new RegExp(`TOLERANCES\\.${name}\\b`).test(source)) continue;
    if (metres < Infinity) expect(section).toContain(` ${+(metres * 1000).toFixed(2)} mm`);
    if (radians < Infinity) expect(section).toContain(` ${+((radians * 180) / Math.PI).toFixed(2)}°`);
  }
});
