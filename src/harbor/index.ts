import { existsSync } from "node:fs";
import { cp, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { InputError } from "../base/faults.ts";
import { requireEmptyDirectory } from "../base/files/directories.ts";
import { computeFileSha256 } from "../base/hash.ts";
import { packageRoot } from "../base/paths.ts";
import { type CorpusFile, checkCorpusHashes, checkCorpusText, readCorpus, stageCorpus } from "../datasets/corpus.ts";
import { type Document, readDocuments } from "../datasets/documents.ts";
import { getDataPaths, writeDocuments, writePool } from "../datasets/layout.ts";
import { OFFICIAL_CORPUS_SHA256 } from "../datasets/official-corpus.ts";
import { findOverlaps } from "../datasets/overlap.ts";
import { assertNotPublic, assertUnreadableByEntry } from "../grader/checks/leak-checks.ts";
import { type GraderConfig, loadGraderConfig } from "../grader/config.ts";
import { renderInstruction } from "./instruction.ts";
import {
  renderEntrantDockerfile,
  renderTaskToml,
  renderVerifierDockerfile,
  VERIFIER_LIFETIME_SECONDS,
} from "./task.ts";

export interface HarborOptions {
  dir: string;
  /** The corpus directory. If undefined, the task uses the official corpus and an H100. */
  corpus?: string;
  /** The held-out documents, which only the verifier can read. */
  documents?: string;
  /** Public documents for the entrant. */
  validation?: string;
  configFile?: string;
  trainSeconds?: number;
  /** Writes a working entry into a new directory, for Harbor's oracle agent. */
  writeSolution(directory: string): Promise<unknown>;
}

export interface HarborTask {
  dir: string;
  config: GraderConfig;
  /** The path at which the operator must add the held-out documents, if `documents` was undefined. */
  missing: string | null;
}

const GRADER_PATHS = ["package.json", "package-lock.json", "bin", "src", "native", "assets"];

/** The overlap fraction at which a document counts as leaked. Smaller overlaps are often common phrases. */
const LEAK_THRESHOLD = 0.5;

/** Writes a Harbor task whose verifier is this grader. Nothing is written until every input has been checked. */
export async function exportHarborTask(options: HarborOptions): Promise<HarborTask> {
  const { dir: directory } = options;
  await requireEmptyDirectory(directory);
  const corpus = options.corpus ? await readCorpus(options.corpus) : undefined;
  const config = await buildTaskConfig(options, corpus);
  const validation = options.validation ? await readDocuments(options.validation) : undefined;
  let documents: Document[] | undefined;
  if (options.documents) {
    documents = await readDocuments(options.documents, config.expected_samples);
    config.expected_samples = documents.length;
    assertNotPublic(options.documents, documents, validation);
    await assertUnreadableByEntry(options.documents, corpus ?? []);
    if (options.corpus) await rejectCorpusLeaks(documents, options.corpus);
  }

  const [environment, tests, solution] = [
    join(directory, "environment"),
    join(directory, "tests"),
    join(directory, "solution"),
  ];
  for (const subdirectory of [environment, tests, solution]) await mkdir(subdirectory, { recursive: true });
  const contents = { hasCustomCorpus: Boolean(corpus), validation: Boolean(validation) };
  await writeFile(join(directory, "task.toml"), renderTaskToml(config));
  await writeFile(join(directory, "instruction.md"), renderInstruction(config, contents));
  await writeFile(join(environment, "Dockerfile"), renderEntrantDockerfile(contents));
  await writeFile(join(tests, "Dockerfile"), renderVerifierDockerfile(contents));
  await writeFile(join(tests, "config.json"), `${JSON.stringify(config, null, 2)}\n`);
  for (const [name, subdirectory] of Object.entries({
    "test.sh": tests,
    "docker-compose.yaml": tests,
    "solve.sh": solution,
  }))
    await cp(join(packageRoot, "assets", "harbor", name), join(subdirectory, name));
  // An installed package has no lock file.
  for (const path of GRADER_PATHS.filter((path) => existsSync(join(packageRoot, path))))
    await cp(join(packageRoot, path), join(tests, "tiltyard", path), { recursive: true });
  await options.writeSolution(join(solution, "entry"));

  if (corpus) for (const subdirectory of [environment, tests]) await stageCorpus(corpus, join(subdirectory, "corpus"));
  if (validation) await writeDocuments(join(environment, "validation.jsonl"), validation);
  if (documents) await writePool(tests, documents);
  return { dir: directory, config, missing: documents ? null : getDataPaths(tests).pool };
}

/** Loads `configFile`, or the original task's defaults, and pins the corpus digests. */
async function buildTaskConfig(
  { configFile, trainSeconds }: HarborOptions,
  corpus?: CorpusFile[],
): Promise<GraderConfig> {
  const hashFile = async ({ name, path }: CorpusFile) => [name, await computeFileSha256(path)] as const;
  const hashes = corpus ? Object.fromEntries(await pMap(corpus, hashFile, { concurrency: 4 })) : OFFICIAL_CORPUS_SHA256;
  const require_h100 = configFile ? undefined : isDeepStrictEqual(hashes, OFFICIAL_CORPUS_SHA256);
  const config = await loadGraderConfig(configFile, { train_seconds: trainSeconds, require_h100 });
  await checkCorpusText(corpus ?? [], config.corpus_sha256);
  checkCorpusHashes(new Map(Object.entries(hashes)), config.corpus_sha256);
  const extraSeconds = Math.max(config.train_seconds + config.inference_timeout_seconds - 2 * 3600, 0);
  return {
    ...config,
    corpus_sha256: hashes,
    verifier_lifetime_seconds: config.verifier_lifetime_seconds ?? VERIFIER_LIFETIME_SECONDS + extraSeconds,
  };
}

async function rejectCorpusLeaks(documents: Document[], corpus: string): Promise<void> {
  const leak = (await findOverlaps({ corpus, documents })).find(({ share }) => share >= LEAK_THRESHOLD);
  if (leak) throw new InputError(`the held-out document "${leak.id}" is in the corpus (${leak.files.join(", ")})`);
}
