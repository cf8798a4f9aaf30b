import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { getErrorMessage, HarnessFault, InputError } from "../base/faults.ts";
import { writeFileAtomic } from "../base/files/atomic.ts";
import { computeFileSha256, computeSha256 } from "../base/hash.ts";
import type { OnProgress } from "../base/progress.ts";
import { computeBackoffMs } from "../base/retry.ts";
import { formatBytes } from "../base/text.ts";
import { sleep } from "../base/timers.ts";
import { createHubHttp } from "../hub/http.ts";
import { HubOutage } from "../hub/hub.ts";
import { HUGGING_FACE_URL } from "../hub/open.ts";
import { computeApportionment } from "../ladder/apportion.ts";
import { OFFICIAL_SIZES, splitIntoChunks } from "./chunking.ts";
import { readCorpus } from "./corpus.ts";
import { assignDocumentIds, CORPUS_SUFFIX, getDataPaths, writeConfig, writeDocuments } from "./layout.ts";
import { OFFICIAL_CORPUS_SHA256 } from "./official-corpus.ts";
import { findOverlaps } from "./overlap.ts";
import { splitForDevelopment } from "./split.ts";
import { shuffleChunks } from "./withhold.ts";

export const OFFICIAL_CORPUS_PATH =
  "datasets/BabyLM-community/BabyLM-2026-Strict-Small/resolve/c92ab16b4f08858304b0815706065b3354d8fc0a";
const DEV_PATH = "datasets/BabyLM-community/BabyLM-dev/resolve/169f42e32d0aaf65ec6b91d55bafad27a3afc729";

const VALIDATION_DOCUMENT_COUNT = 169;

/** Several times the largest file, which is 16 MB. */
const MAX_DOWNLOAD_BYTES = 128 << 20;

const MAX_ATTEMPTS = 4;
const DOWNLOAD_BACKOFF = { initialMs: 500, maxMs: 1500 };

export interface BabylmData {
  corpus: string;
  validation: string;
  config: string;
  /** A smaller corpus, the documents withheld from it, and its config. */
  dev?: { corpus: string; documents: string; config: string };
}

interface DownloadOptions {
  endpoint?: string;
  token?: string;
  onProgress?: OnProgress;
}

/** Downloads the official corpus and samples validation documents from the dev set. A rerun skips existing files. */
export async function fetchBabylm(
  options: DownloadOptions & { out: string; devSplit?: boolean; corpusSha256?: Record<string, string> },
): Promise<BabylmData> {
  const { out: outputDirectory, devSplit, corpusSha256 = OFFICIAL_CORPUS_SHA256, onProgress } = options;
  const { corpus, validation, config } = getDataPaths(outputDirectory);
  const unexpectedName =
    existsSync(corpus) && readdirSync(corpus).find((name) => !name.startsWith(".") && !corpusSha256[name]);
  if (unexpectedName)
    throw new InputError(`${join(corpus, unexpectedName)} is not part of the official corpus; pass a different --out`);
  for (const [name, expectedSha256] of Object.entries(corpusSha256)) {
    const path = join(corpus, name);
    if (existsSync(path)) {
      if ((await computeFileSha256(path)) === expectedSha256) continue;
      throw new InputError(`${path} is not the official file (SHA-256 mismatch); delete it, or pass a different --out`);
    }
    const bytes = await downloadFile(OFFICIAL_CORPUS_PATH, name, options);
    if (computeSha256(bytes) !== expectedSha256)
      throw new HarnessFault(
        `the downloaded ${name} has SHA-256 ${computeSha256(bytes)}, not the pinned ${expectedSha256}; it was discarded`,
      );
    await writeFileAtomic(path, bytes);
  }
  if (!existsSync(validation)) await writeDocuments(validation, await sampleValidationDocuments(corpus, options));
  if (!existsSync(config)) await writeConfig(config, corpusSha256);
  if (!devSplit) return { corpus, validation, config };

  onProgress?.({ stage: "withholding documents" });
  const dev = getDataPaths(join(outputDirectory, "dev"));
  if (!existsSync(dev.config)) await splitForDevelopment(corpus, join(outputDirectory, "dev"));
  return { corpus, validation, config, dev: { corpus: dev.corpus, documents: dev.development, config: dev.config } };
}

/** Samples whole-line chunks of the dev set that do not overlap the corpus, with genres in the corpus's proportions. */
async function sampleValidationDocuments(corpus: string, options: DownloadOptions) {
  const files = (await readCorpus(corpus)).filter(({ name }) => name.endsWith(CORPUS_SUFFIX));
  const quotas = computeApportionment(
    VALIDATION_DOCUMENT_COUNT,
    files.map(({ bytes }) => bytes),
  );
  const candidates = [];
  for (const [genreIndex, { name }] of files.entries()) {
    const genre = name.slice(0, -CORPUS_SUFFIX.length);
    const text = new TextDecoder("utf-8", { fatal: true }).decode(
      await downloadFile(DEV_PATH, `${genre}.dev`, options),
    );
    const chunks = splitIntoChunks(text.normalize(), OFFICIAL_SIZES, genre)
      .map((text, chunkIndex) => ({ id: `${genre}-${chunkIndex}`, genre, text }))
      .filter(({ text }) => Buffer.byteLength(text) >= OFFICIAL_SIZES.minBytes);
    candidates.push(shuffleChunks(chunks, 0).slice(0, 8 * quotas[genreIndex]!));
  }
  const overlappingIds = new Set((await findOverlaps({ corpus, documents: candidates.flat() })).map(({ id }) => id));
  const sampledChunks = candidates.flatMap((chunks, genreIndex) =>
    chunks.filter(({ id }) => !overlappingIds.has(id)).slice(0, quotas[genreIndex]),
  );
  if (!sampledChunks.length)
    throw new HarnessFault("every candidate document in the downloaded dev set overlaps the corpus");
  return assignDocumentIds("validation", sampledChunks);
}

async function downloadFile(
  repositoryPath: string,
  name: string,
  { endpoint, token, onProgress }: DownloadOptions,
): Promise<Buffer> {
  const url = (endpoint || HUGGING_FACE_URL).replace(/\/+$/, "");
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new InputError(`HF_ENDPOINT must be an HTTP or HTTPS URL, such as ${HUGGING_FACE_URL}`);
  const http = createHubHttp({ url, token, timeoutMs: 60_000 });
  for (let attempt = 1; ; attempt++) {
    try {
      const chunks: Uint8Array[] = [];
      let receivedBytes = 0;
      for await (const chunk of await http.streamFile(`${url}/${repositoryPath}/${name}`)) {
        receivedBytes += chunk.length;
        if (receivedBytes > MAX_DOWNLOAD_BYTES)
          throw new HarnessFault(`the response exceeds the limit of ${formatBytes(MAX_DOWNLOAD_BYTES)}`);
        chunks.push(chunk);
        onProgress?.({ stage: `downloading ${name}`, done: receivedBytes / 1e6, message: "MB" });
      }
      return Buffer.concat(chunks);
    } catch (error) {
      const retryDelayMs =
        error instanceof HubOutage
          ? (error.retryAfterMs ?? computeBackoffMs(attempt, DOWNLOAD_BACKOFF))
          : Number.POSITIVE_INFINITY;
      if (attempt === MAX_ATTEMPTS || retryDelayMs > 60_000)
        throw new HarnessFault(`could not download ${name}: ${getErrorMessage(error)}; rerun the command to resume`);
      await sleep(retryDelayMs);
    }
  }
}
