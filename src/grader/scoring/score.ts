import pMap from "p-map";
import type { OnProgress } from "../../base/progress.ts";
import type { Document } from "../../datasets/documents.ts";
import type { GraderConfig } from "../config.ts";
import { ContractViolation } from "../faults.ts";
import type { RequestFailure, RequestResult, SendRequest } from "./client.ts";
import { parseScores, type Scores, type Vocabulary } from "./responses.ts";

const MAX_UNANSWERED_PERCENT = 5;

/** Request counts for one phase, in the original grader's format. */
export interface RequestStats {
  /** The number of unanswered requests. */
  total: number;
  requests: number;
  limit_percent: number;
  attempts: number;
  backoff_seconds: number[];
  retried: number;
  reasons: Partial<Record<RequestFailure, number>>;
  errors: string[];
  ids: string[];
}

export function createRequestStats(config: GraderConfig, limitPercent: number): RequestStats {
  const backoffSeconds = config.retry_backoff_seconds;
  return {
    total: 0,
    requests: 0,
    limit_percent: limitPercent,
    attempts: backoffSeconds.length + 1,
    backoff_seconds: backoffSeconds,
    retried: 0,
    reasons: {},
    errors: [],
    ids: [],
  };
}

export function recordRequest(requestStats: RequestStats, response: RequestResult, id: string): void {
  requestStats.requests++;
  if (response.retried) requestStats.retried++;
  if (!("failure" in response)) return;
  requestStats.total++;
  requestStats.reasons[response.failure] = (requestStats.reasons[response.failure] ?? 0) + 1;
  requestStats.errors.push(`${id}: ${response.failure}`);
  requestStats.ids.push(id);
}

/** Requests `/score` for each document. `scores[i]` is undefined if document `i` was unanswered. */
export async function scoreDocuments(options: {
  sendRequest: SendRequest;
  documents: Document[];
  vocabulary: Vocabulary;
  config: GraderConfig;
  onProgress?: OnProgress;
}): Promise<{ scores: (Scores | undefined)[]; requestStats: RequestStats }> {
  const { sendRequest, documents, vocabulary, config, onProgress } = options;
  const scores: (Scores | undefined)[] = documents.map(() => undefined);
  const requestStats = createRequestStats(config, MAX_UNANSWERED_PERCENT);
  const scoreDocument = async ({ id, text }: Document, index: number) => {
    const response = await sendRequest("/score", { text });
    recordRequest(requestStats, response, id);
    if ("json" in response)
      scores[index] = parseScores(response, { text: Buffer.from(text), documentLabel: `document ${id}`, vocabulary });
    else if (requestStats.total * 100 > documents.length * MAX_UNANSWERED_PERCENT)
      throw new ContractViolation(
        `/score left over ${MAX_UNANSWERED_PERCENT}% of the documents unanswered`,
        requestStats.errors.slice(0, 3).join("; "),
      );
    onProgress?.({ stage: "score", done: requestStats.requests, total: documents.length });
  };
  await pMap(documents, scoreDocument, { concurrency: config.concurrency });
  return { scores, requestStats };
}
