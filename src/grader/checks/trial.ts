import { type CorpusFile, readExcerpts } from "../../datasets/corpus.ts";
import type { Document } from "../../datasets/documents.ts";
import type { RunOptions, TraceOptions } from "../execution/launch.ts";
import { startServer } from "../execution/server.ts";
import { type Evaluation, scoreAndAudit } from "../score-and-audit.ts";

export type Trial = Omit<Evaluation, "raw"> & { log: string };

const EXCERPT_BYTES = 1500;
const AUDIT_POSITION_COUNT = 24;
const MAX_PROBE_COUNT = 2;

export async function createTrialDocuments(corpus: CorpusFile[], documentCount: number): Promise<Document[]> {
  const texts = await readExcerpts(corpus, documentCount, EXCERPT_BYTES);
  return texts.map((text, index) => ({ id: `trial-${index + 1}`, genre: "corpus", text }));
}

/**
 * Scores and briefly audits public text in one launch, so that an entry's bugs occur while its log can still be shown.
 */
export async function runTrial(
  options: RunOptions & TraceOptions & { trained: string },
  documents: Document[],
): Promise<Trial> {
  const { config, signal, onProgress } = options;
  const { raw, ...evaluation } = await scoreAndAudit({
    documents,
    config: {
      ...config,
      audit_total_positions: AUDIT_POSITION_COUNT,
      causal_documents: Math.min(config.causal_documents, MAX_PROBE_COUNT),
      swapped_documents: Math.min(config.swapped_documents, MAX_PROBE_COUNT),
      rescored_documents: Math.min(config.rescored_documents, MAX_PROBE_COUNT),
    },
    startServer: (startupSignal, clock) => startServer(options, startupSignal, clock),
    shouldRestart: false,
    signal,
    onProgress: (progress) => onProgress?.({ ...progress, stage: "trial" }),
  });
  return { ...evaluation, log: raw!.log };
}
