import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { computeSourceDigest } from "../../src/dashboard/source-digest.ts";
import { createTestDirectory } from "../support/index.ts";

const FILES = {
  "package.json": "{}",
  "web/src/main.tsx": 'import { a } from "../../src/direct.ts";\nimport type { B } from "../../src/types.ts";\n',
  "src/direct.ts": 'import {\n  c,\n  type D,\n} from "./base/transitive.ts";\nimport "./side-effect.ts";\n',
  "src/base/transitive.ts": 'export * from "../reexported.ts";\nawait import("./dynamic.ts");\n',
  "src/base/dynamic.ts": 'import { a } from "../direct.ts";\nimport { e } from "./unresolved.ts";\n',
  "src/reexported.ts": "",
  "src/side-effect.ts": "",
  "src/types.ts": "",
  "src/unused.ts": "",
};
const UNBUNDLED_PATHS = ["src/types.ts", "src/unused.ts"];

test.each(Object.keys(FILES))("editing %s changes the digest only if the page's build reads it", async (path) => {
  const rootDirectory = createTestDirectory(FILES);
  const initialDigest = await computeSourceDigest(rootDirectory);
  appendFileSync(join(rootDirectory, path), "\n");
  expect((await computeSourceDigest(rootDirectory)) === initialDigest).toBe(UNBUNDLED_PATHS.includes(path));
});
