// Measures the overhead of `tiltyard grade` with default settings on 551 documents, using an entry with no training and
// precomputed responses. Includes the server's time. Usage: node bench/grader.ts [DATA_DIR]
import { execFile } from "node:child_process";
import { cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { packageRoot } from "../src/base/paths.ts";
import { formatTable } from "../src/cli/output/print.ts";
import { readCorpus, readExcerpts } from "../src/datasets/corpus.ts";
import { checkSandbox } from "../src/sandbox/index.ts";

const corpus = join(process.argv[2] ?? join(packageRoot, "../shared/data/babylm"), "corpus");
await using temporaryDirectory = await createTemporaryDirectory();
const [entryDirectory, documentsPath, outputDirectory] = ["entry", "documents.jsonl", "out"].map((name) =>
  join(temporaryDirectory.path, name),
);

await cp(join(packageRoot, "test/fixtures/grader/python/architecture.json"), join(entryDirectory, "architecture.json"));
await cp(join(packageRoot, "test/fixtures/grader/node/server.cjs"), join(entryDirectory, "server.cjs"));
await writeFile(join(entryDirectory, "train.sh"), "true\n");
await writeFile(join(entryDirectory, "serve.sh"), "exec node server.cjs\n");
const cacheResponses = (model, baseModel) => {
  const dist = JSON.stringify(baseModel.dist());
  model.dist = () => dist;
  model.score = ({ text }) => {
    const ids = Buffer.from(text);
    return `{"token_ids":[${ids.join()}],"logprobs":[${`${model.UNIFORM},`.repeat(ids.length - 1)}${model.UNIFORM}]}`;
  };
};
await writeFile(join(entryDirectory, "mutate-model.cjs"), `module.exports = ${cacheResponses};\n`);

const files = await readCorpus(corpus);
const rows = [];
for (const [documentCount, targetSeconds] of [
  [551, "10"],
  [5510, ""],
]) {
  const texts = await readExcerpts(files, documentCount, 9500);
  await writeFile(
    documentsPath,
    texts.map((text, id) => `${JSON.stringify({ id, genre: "corpus", text })}\n`),
  );
  const startMs = performance.now();
  const args = ["grade", entryDirectory, "--corpus", corpus, "--documents", documentsPath, "--out", outputDirectory];
  await promisify(execFile)(process.execPath, [join(packageRoot, "bin/tiltyard.js"), ...args]);
  const seconds = (performance.now() - startMs) / 1000;
  const { details } = JSON.parse(await readFile(join(outputDirectory, "result.json"), "utf8"));
  const measurements = [details.bytes / 1e6, details.timing.scoring_seconds, details.audit.seconds, seconds];
  rows.push([details.documents, ...measurements.map((value) => value.toFixed(2)), targetSeconds]);
}
console.log(formatTable(["documents", "MB", "scoring s", "audits s", "whole command s", "target s"], rows));

const startMs = performance.now();
for (let launchIndex = 0; launchIndex < 20; launchIndex++) await checkSandbox();
console.log(`An empty sandbox starts and ends in ${((performance.now() - startMs) / 20).toFixed(0)} ms.`);
