import { expect, test } from "vitest";
import { BlobStore } from "../../src/blobs/store.ts";
import { babylmPlugin } from "../../src/competitions/babylm/plugin.ts";
import { graderConfig } from "../../src/grader/config.ts";
import { createGraderFixture } from "../support/entries.ts";
import { createTestDirectory } from "../support/index.ts";

test("holds an entry whose control replay crashes, and reports it and the absent review as passed: null", async () => {
  const train = '[ "$TRAIN_BUDGET_SECONDS" = 60 ]';
  const { dir: directory, corpus, documents, config } = createGraderFixture({ train, config: { control_seconds: 30 } });
  const blobs = new BlobStore(createTestDirectory(), { durable: false });
  const table = { corpus, documents, review: false, grader: graderConfig.parse(config) };
  const settings = await babylmPlugin.settings(table, { dir: directory, blobs, publicChain: false });
  const context = {
    settings,
    blobs,
    scratch: createTestDirectory(),
    signal: new AbortController().signal,
    onProgress() {},
  };
  const { report, hold, provisional } = await (await babylmPlugin.load({})).admit(directory, context);
  expect(report.stages.filter(({ passed }) => !passed)).toMatchObject([
    { name: "review", passed: null },
    { name: "control", passed: null },
  ]);
  expect(hold).toBe("the control replay was inconclusive, and the code was not reviewed");
  expect(provisional).toBe("the code was not reviewed, the control replay was inconclusive");
  expect(report.notes).toEqual([expect.stringMatching(/settled nothing, and is no pass: train.sh failed/)]);
});
