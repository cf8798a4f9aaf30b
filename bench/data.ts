// Times the overlap check and `data split` on a real corpus, against a baseline that uses a Set of 13-gram strings.
// Usage: node bench/data.ts [DATA_DIR]
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { sumBy } from "../src/base/sum.ts";
import { readCorpus } from "../src/datasets/corpus.ts";
import { type Document, readDocuments } from "../src/datasets/documents.ts";
import { findOverlaps } from "../src/datasets/overlap.ts";
import { splitText } from "../src/datasets/split.ts";

const dataDirectory = process.argv[2] ?? "../shared/data/babylm";
const corpus = join(dataDirectory, "corpus");
const files = await readCorpus(corpus);

async function measureDuration<Result>(name: string, operation: () => Promise<Result>) {
  const [startMs, cpu] = [performance.now(), process.cpuUsage()];
  const result = await operation();
  const { user, system } = process.cpuUsage(cpu);
  const seconds = (performance.now() - startMs) / 1000;
  console.log(`${name}: ${seconds.toFixed(2)} s, ${((user + system) / 1e6).toFixed(2)} CPU s`);
  return { result, seconds };
}

async function findOverlapsWithStringSet(documents: Document[]): Promise<string[]> {
  function* generateNgrams(text: string) {
    const words = text.toLowerCase().match(/\S+/g) ?? [];
    for (let index = 0; index + 13 <= words.length; index++) yield words.slice(index, index + 13).join(" ");
  }
  const documentNgrams = new Set(documents.flatMap(({ text }) => [...generateNgrams(text)]));
  const matchedNgrams = new Set<string>();
  for (const { path } of files)
    for (const ngram of generateNgrams(await readFile(path, "utf8")))
      if (documentNgrams.has(ngram)) matchedNgrams.add(ngram);
  return documents
    .filter(({ text }) => generateNgrams(text).some((ngram) => matchedNgrams.has(ngram)))
    .map(({ id }) => id);
}

const planted = { id: "planted", genre: "planted", text: (await readFile(files[0]!.path, "utf8")).slice(5000, 9000) };
const documents = [...(await readDocuments(join(dataDirectory, "validation.jsonl"))), planted];
console.log(`${(sumBy(files, ({ bytes }) => bytes) / 1e6).toFixed(0)} MB of corpus`);

await using outputDirectory = await createTemporaryDirectory();
const split = await measureDuration("data split", () => splitText({ source: corpus, out: outputDirectory.path }));
const { pool, validation, overlapping } = split.result;
console.log(`  ${pool.documents} private, ${validation.documents} public, ${overlapping} skipped as overlapping`);
console.log(`  peak memory ${Math.round(process.resourceUsage().maxRSS / 1024)} MiB`);

const indexed = await measureDuration(`overlap of ${documents.length} documents`, () =>
  findOverlaps({ corpus, documents }),
);
const baseline = await measureDuration("the same with a set of strings", () => findOverlapsWithStringSet(documents));
console.log(`  found [${indexed.result.map(({ id }) => id)}] and [${baseline.result}]`);
console.log(`  ${(baseline.seconds / indexed.seconds).toFixed(1)} times as fast (target: 2)`);
