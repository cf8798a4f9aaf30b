import { expect, test, vi } from "vitest";
import { BlobStore } from "../../src/blobs/store.ts";
import { babylmPlugin } from "../../src/competitions/babylm/plugin.ts";
import { graderConfig } from "../../src/grader/config.ts";
import { createTestDirectory } from "../support/index.ts";

test("babylm opens on a public chain only with a reviewer", async () => {
  const directory = createTestDirectory({
    "corpus/a.txt": "text\n",
    "pool.jsonl": '{"id":"a","genre":"g","text":"private\\n"}',
  });
  const table = { corpus: "corpus", documents: "pool.jsonl", documents_per_duel: 160, grader: graderConfig.parse({}) };
  const loadSettings = (overrides) =>
    babylmPlugin.settings(
      { ...table, ...overrides },
      { dir: directory, blobs: new BlobStore(createTestDirectory()), publicChain: true },
    );
  for (const name of Object.keys(process.env)) if (name.startsWith("FML_REVIEW_")) vi.stubEnv(name, undefined);
  await expect(loadSettings()).rejects.toThrow("without a reviewer");
  vi.stubEnv("FML_REVIEW_API_KEY", "never-sent");
  await expect(loadSettings({ review: false })).rejects.toThrow("without a reviewer");
  expect(await loadSettings()).toMatchObject({ review: true, pool: [{ genre: "g" }] });
  vi.unstubAllEnvs();
});

test("opening an arena warns of documents that overlap the corpus, and quotes none", async () => {
  const pool = ["a planted secret", "other words"].map((text, id) => JSON.stringify({ id, genre: "g", text }));
  const directory = createTestDirectory({
    "corpus/a.txt": "here is a planted secret\n",
    "pool.jsonl": pool.join("\n"),
  });
  const table = { corpus: "corpus", documents: "pool.jsonl", review: false, grader: graderConfig.parse({}) };
  const warn = vi.fn();
  await babylmPlugin.settings(table, {
    dir: directory,
    blobs: new BlobStore(createTestDirectory()),
    publicChain: false,
    warn,
  });
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/^1 of the documents overlap.*\n {2}0: 100.0% is in a.txt$/)],
  ]);
});
