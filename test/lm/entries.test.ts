import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sum, sumBy } from "../../src/lm/sum.ts";
import { Random } from "../../src/tensor/random.ts";
import { createTestDirectory, runCli } from "../support/index.ts";
import { corpusFiles, unseenText } from "./sample-text.ts";

/** Scaffolds, trains and serves an entry, using only its own directory and `nodePath`. */
async function trainAndServeEntry(recipe, nodePath = process.execPath) {
  const [entryDirectory, outputDirectory] = [join(createTestDirectory(), "my entry"), createTestDirectory()];
  const { json } = await runCli(["miner", "new", "babylm", entryDirectory, "--recipe", recipe, "--json"]);
  const PATH = `${dirname(nodePath)}:/usr/bin:/bin`;
  execFileSync(join(entryDirectory, "train.sh"), {
    env: { PATH, CORPUS_DIR: createTestDirectory(corpusFiles), OUTPUT_DIR: outputDirectory },
  });
  const server = spawn(join(entryDirectory, "serve.sh"), { env: { PATH, WEIGHTS_DIR: outputDirectory, PORT: "0" } });
  onTestFinished(() => server.kill());
  const [url] = String(await once(server.stdout, "data")).match(/http:\S+/);
  const postJson = async (path, body) =>
    (await fetch(url + path, { method: "POST", body: JSON.stringify(body) })).json();
  return { entryDirectory, outputDirectory, files: json.files, postJson };
}

test.each([
  ["ngram", 2.6],
  ["mixer", 2.05],
])(
  "%s is self-contained, scores under %d bits per byte, and is independent of request order",
  async (recipe, maxBitsPerByte) => {
    const { entryDirectory, outputDirectory, files, postJson } = await trainAndServeEntry(recipe);
    const architecture = JSON.parse(readFileSync(join(entryDirectory, "architecture.json"), "utf8"));
    const evidenceFiles = new Set([...architecture.training_evidence_files, ...architecture.inference_evidence_files]);
    expect(files.filter((path) => !evidenceFiles.has(path))).toEqual([
      "README.md",
      "architecture.json",
      "package.json",
    ]);
    const passage = corpusFiles["early.train.txt"].slice(5000, 5016);
    for (const name of readdirSync(outputDirectory))
      expect(readFileSync(join(outputDirectory, name)).includes(passage)).toBe(false);

    const { logprobs } = await postJson("/score", { text: unseenText });
    expect(-sum(logprobs) / Math.LN2 / logprobs.length).toBeLessThan(maxBitsPerByte);

    // More documents than the prefix cache's capacity, some with common prefixes.
    const texts = Array.from(
      { length: 24 },
      (_, index) => `${"é \r\n".repeat(index % 3)}${unseenText.slice(index >> 1, 300)}`,
    );
    const scores = await Promise.all(texts.map((text) => postJson("/score", { text })));
    const requests = scores.flatMap((score) => [0, 3, 90, 250].map((position) => ({ score, position })));
    const requestDistribution = ({ score, position }) =>
      postJson("/dist", { prefix_tokens: score.token_ids.slice(0, position) });
    const responses = new Map();
    for (const request of requests) responses.set(request, await requestDistribution(request));
    for (const [{ score, position }, { logprobs }] of responses) {
      expect(sumBy(logprobs, Math.exp)).toBeCloseTo(1, 9);
      expect(logprobs[score.token_ids[position]]).toBeCloseTo(score.logprobs[position], 6);
    }
    new Random(1).shuffle(requests);
    expect(await Promise.all(requests.map(requestDistribution))).toEqual(
      requests.map((request) => responses.get(request)),
    );
  },
);

test("miner new does not overwrite existing files", async () => {
  const directory = createTestDirectory({ "train.sh": "mine" });
  const { code, stderr } = await runCli(["miner", "new", "babylm", directory, "--recipe", "ngram"]);
  expect([code, readdirSync(directory)]).toEqual([2, ["train.sh"]]);
  expect(stderr).toContain("is not empty (contains train.sh)");
  expect(readFileSync(join(directory, "train.sh"), "utf8")).toBe("mine");
});

// Portable entries get Node 24 from a wheel. `.ci/run` also runs the other tests of `lm` and `tensor` on it.
test.for([
  ["ngram", 2.6],
  ["mixer", 2.05],
])("%s trains and serves on Node 24", async ([recipe, maxBitsPerByte], { skip }) => {
  const nodePath = process.env.TILTYARD_TEST_NODE24;
  skip(!nodePath, "needs the path of Node 24 in TILTYARD_TEST_NODE24");
  expect(execFileSync(nodePath, ["--version"], { encoding: "utf8" })).toMatch(/^v24\./);
  const { postJson } = await trainAndServeEntry(recipe, nodePath);
  const { logprobs } = await postJson("/score", { text: unseenText });
  expect(-sum(logprobs) / Math.LN2 / logprobs.length).toBeLessThan(maxBitsPerByte);
});
