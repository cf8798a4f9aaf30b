import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestDirectory, runCli } from "../support/index.ts";

const PYTHON = "/usr/bin/python3";

test("the python recipe learns, covers unseen bytes and passes the audits on a mounted runtime", async ({ skip }) => {
  if (!existsSync(PYTHON)) skip(`needs ${PYTHON}`);
  const line = "the cat sat on the mat and the dog lay by the door\n";
  const documents = Object.entries({ seen: line, unseen: "é🐕\r\n" }).map(([id, text]) =>
    JSON.stringify({ id, genre: id, text }),
  );
  const cwd = createTestDirectory({ "corpus/a.txt": line.repeat(200), "documents.jsonl": documents.join("\n") });
  execFileSync(PYTHON, ["-m", "venv", "--without-pip", join(cwd, "venv")]);
  await runCli(["miner", "new", "babylm", "entry", "--recipe", "python"], { cwd });
  const flags = "--corpus corpus --documents documents.jsonl --out out --runtime venv --control-seconds 0 --json";
  const { json } = await runCli(["grade", "entry", ...flags.split(" ")], { cwd, env: { FML_REVIEW_SKIP: "1" } });
  expect(json, json.cause).toMatchObject({
    status: "completed",
    runtime: expect.any(Object),
    details: { unscored_documents: 0 },
  });
  expect(json.details.per_genre.seen.bpb).toBeLessThan(1);
  expect(json.details.per_genre.unseen.bpb).toBeGreaterThan(8);
});
