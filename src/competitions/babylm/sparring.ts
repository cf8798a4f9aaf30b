import type { Blobs } from "../../base/blobs.ts";
import { InputError } from "../../base/faults.ts";
import { sumBy } from "../../base/sum.ts";
import { MIN_CONFIRM_UNIT_COUNT } from "../../ladder/decision/crown-rule.ts";
import type { DataOptions } from "../../ladder/plugin.ts";
import { listPoolDocuments } from "../../ladder/pool/settings.ts";
import { type BabylmSettings, babylmRules } from "./rules.ts";
import { readSettings } from "./settings.ts";

/** Requires `corpus` and `documents`, since an arena publishes neither. */
export function validateOptions({ corpus, documents }: DataOptions): void {
  if (corpus && documents) return;
  throw new InputError(
    "a babylm arena publishes neither its pool nor the king's trained model, so both entries must be trained locally and " +
      "scored on other text: pass the arena's corpus with --corpus, and its public documents or your own with --documents",
  );
}

/** Returns the published settings with the user's data substituted, and a note for each resulting difference. */
export async function createSettings(
  publishedSettings: unknown,
  { corpus, documents, trainSeconds }: DataOptions,
  blobs: Blobs,
): Promise<{ settings: BabylmSettings; estimatedSettings: BabylmSettings; notes: string[] }> {
  const published = babylmRules.settings.parse(publishedSettings);
  const { corpus_sha256: _, expected_samples: __, ...grader } = published.grader;
  const table = {
    corpus,
    documents,
    documents_per_duel: published.documents_per_duel,
    train_seconds: trainSeconds,
    review: false,
    grader: { ...grader, require_h100: false },
  };
  const settings = await readSettings(table, { dir: ".", blobs, publicChain: false });
  const formatCorpusHashes = ({ grader }: BabylmSettings) => String(Object.entries(grader.corpus_sha256 ?? {}).sort());
  const notes = [
    "Each entry was trained once on this machine, and scored on your documents. The arena's machine and pool differ.",
    formatCorpusHashes(settings) !== formatCorpusHashes(published) && `${corpus} is not the arena's corpus.`,
    settings.grader.train_seconds !== grader.train_seconds &&
      `The training budget was ${trainSeconds} s; the arena's train_seconds is ${grader.train_seconds}.`,
    settings.pool.length < MIN_CONFIRM_UNIT_COUNT &&
      `With fewer than ${MIN_CONFIRM_UNIT_COUNT} documents, no duel here can be won under rule = "confirm"; the chance is estimated for the arena's pool.`,
    published.review && "The arena also runs a model review of your code, which sparring skips.",
  ];
  const estimatedSettings = estimateDocumentSizes(published, settings);
  return { settings, estimatedSettings, notes: notes.filter((note) => note !== false) };
}

/** Gives each document of withheld size the mean size of the user's documents in its genre, or else in all genres. */
function estimateDocumentSizes(published: BabylmSettings, localSettings: BabylmSettings): BabylmSettings {
  const documents = listPoolDocuments(localSettings);
  const computeMeanBytes = (sample: typeof documents) => Math.ceil(sumBy(sample, ({ bytes }) => bytes) / sample.length);
  const overallMeanBytes = computeMeanBytes(documents);
  const meanBytesByGenre = new Map(
    [...Map.groupBy(documents, ({ genre }) => genre)].map(([genre, sample]) => [genre, computeMeanBytes(sample)]),
  );
  const pool = published.pool.map((document) => ({
    ...document,
    bytes: document.bytes ?? meanBytesByGenre.get(document.genre) ?? overallMeanBytes,
  }));
  return { ...published, pool };
}
