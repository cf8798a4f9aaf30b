import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { runCli } from "../support/index.ts";

const { version } = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));

test("--version prints the package version", async () => {
  expect(await runCli(["--version"])).toMatchObject({ code: 0, stdout: `${version}\n`, stderr: "" });
});

test.each([
  ["--version", "--json"],
  ["--json", "--version"],
])("%s %s prints one JSON document", async (...args) => {
  const { code, json, stderr } = await runCli(args);
  expect({ code, json, stderr }).toEqual({ code: 0, json: { version }, stderr: "" });
});
