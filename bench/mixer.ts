// Measures the mixer's training time to reach zpaq's bits per byte, against `zpaq -m5 -t1` on the same corpus.
// Usage: node bench/mixer.ts [DATA_DIR]
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { writeBabylmEntry } from "../src/competitions/babylm/new-entry.ts";
import { readDocuments } from "../src/datasets/documents.ts";
import { readCorpus } from "../src/lm/corpus.ts";
import { Session } from "../src/lm/mixer/inference/session.ts";
import { loadMixer } from "../src/lm/mixer/model/model.ts";

/** zpaq's loss on the validation documents after compressing the whole corpus (from the data set's README). */
const ZPAQ_BITS_PER_BYTE = 1.618;

const dataDirectory = resolve(process.argv[2] ?? "../shared/data/babylm");
const corpusDirectory = join(dataDirectory, "corpus");
const texts = (await readDocuments(join(dataDirectory, "validation.jsonl"))).map(({ text }) => Buffer.from(text));
await using temporaryDirectory = await createTemporaryDirectory();

function measureCommand(command: string, variables: Record<string, string> = {}) {
  const env = { PATH: `${dirname(process.execPath)}:${process.env.PATH}`, TIMEFORMAT: "%R %U %S", ...variables };
  const { status, stderr } = spawnSync("bash", ["-c", `time ${command}`], {
    cwd: temporaryDirectory.path,
    env,
    encoding: "utf8",
  });
  if (status !== 0) throw new Error(`${command} failed: ${stderr}`);
  const [wallSeconds, user, system] = stderr.trim().split(/\s/).slice(-3).map(Number) as [number, number, number];
  return {
    wallSeconds,
    cpuSeconds: user + system,
    summary: `${wallSeconds.toFixed(1)} s, ${(user + system).toFixed(1)} CPU s`,
  };
}

function measureBitsPerByte(weightsDirectory: string): number {
  const session = new Session(loadMixer(weightsDirectory));
  let nats = 0;
  for (const text of texts) {
    session.reset();
    for (const byte of text) nats -= session.advance(byte);
  }
  return nats / Math.LN2 / Buffer.concat(texts).length;
}

writeFileSync(
  join(temporaryDirectory.path, "corpus.txt"),
  Buffer.concat(readCorpus(corpusDirectory).map(({ bytes }) => bytes)),
);
const zpaq = measureCommand("zpaq add corpus.zpaq corpus.txt -m5 -t1");
console.log(`zpaq -m5 -t1: ${zpaq.summary}`);

await writeBabylmEntry({ dir: join(temporaryDirectory.path, "entry"), recipe: "mixer" });
for (const fraction of [1 / 16, 1 / 8, 1 / 4, 1 / 2]) {
  const seconds = Math.ceil(zpaq.wallSeconds * fraction);
  const outputDirectory = join(temporaryDirectory.path, `output-${fraction}`);
  mkdirSync(outputDirectory);
  const mixer = measureCommand("bash entry/train.sh", {
    CORPUS_DIR: corpusDirectory,
    OUTPUT_DIR: outputDirectory,
    TRAIN_BUDGET_SECONDS: `${seconds}`,
  });
  const score = measureBitsPerByte(outputDirectory);
  console.log(`mixer with a budget of ${seconds} s: ${mixer.summary}, ${score.toFixed(4)} bits per byte`);
  if (score > ZPAQ_BITS_PER_BYTE) continue;
  console.log(
    `  below zpaq's ${ZPAQ_BITS_PER_BYTE} in ${(mixer.wallSeconds / zpaq.wallSeconds).toFixed(3)} of its wall time (target: 0.5)`,
  );
  console.log(`  and ${(mixer.cpuSeconds / zpaq.cpuSeconds).toFixed(3)} of its CPU time (target: 1)`);
  break;
}
