import { RunClock } from "../base/clock/run-clock.ts";
import { computeSha256 } from "../base/hash.ts";
import type { Document } from "../datasets/documents.ts";
import { planAudit } from "./audit/plan.ts";
import { type AuditMetrics, runAudit } from "./audit/run.ts";
import type { Claim } from "./audit/sample.ts";
import type { GraderConfig } from "./config.ts";
import { fetchVocabulary, type Server } from "./execution/server.ts";
import { attachFaultContext, ContractViolation, getFaultContext } from "./faults.ts";
import { createRandomSeed, createSeededRandom } from "./random.ts";
import { createRequestClient, type SendRequest } from "./scoring/client.ts";
import { type DocumentLoss, UNANSWERED_NATS_PER_BYTE } from "./scoring/metrics.ts";
import { computeNats, isSameVocabulary, type Scores, type Vocabulary } from "./scoring/responses.ts";
import { type RequestStats, scoreDocuments } from "./scoring/score.ts";
import { runStage, type StageOptions } from "./stages.ts";
import { createDeadline, startStopwatch } from "./timing.ts";

export interface Evaluation {
  /** In input order. */
  documents: DocumentLoss[];
  vocab_size: number;
  audit: AuditMetrics & { seed: string; seconds: number; restarted: boolean };
  failed_requests: { scoring: RequestStats; audits: RequestStats };
  startup_seconds: number;
  restart: { startup_seconds: number };
  /** `total_seconds` is the time counted toward `inference_timeout_seconds`. */
  timing: { scoring_seconds: number; total_seconds: number };
  peak_memory_bytes: number | null;
  /** The entry's responses and log. Absent for held-out text. */
  raw?: { vocabulary: Vocabulary; scores: (Scores | undefined)[]; log: string };
}

export interface ScoreAndAuditOptions extends StageOptions {
  documents: Document[];
  config: GraderConfig;
  /** Resolves to a healthy server, or rejects if `startupSignal` aborts first. */
  startServer(startupSignal: AbortSignal | undefined, clock: RunClock): Promise<Server>;
  /** If true, the audits run on a second server, which has received none of the text. */
  shouldRestart: boolean;
}

export async function scoreAndAudit(options: ScoreAndAuditOptions): Promise<Evaluation> {
  const { documents, config, startServer, shouldRestart, onProgress } = options;
  const timeoutSeconds = config.inference_timeout_seconds;
  const timeoutError = new ContractViolation(
    `scoring, restart and audits exceeded their timeout (inference_timeout_seconds = ${timeoutSeconds})`,
  );
  const servers: Server[] = [];
  const joinLogs = (startupLog = "") =>
    [...servers.map((server) => server.getLog()), startupLog].filter(Boolean).join("\n(restarted)\n");
  using clock = new RunClock();
  await using cleanup = new AsyncDisposableStack();
  const openServer = async (startupSignal?: AbortSignal) => {
    servers.push(cleanup.use(await startServer(startupSignal, clock)));
    return servers.at(-1)!;
  };
  const withDeadline = async <Value>(
    server: Server,
    remainingSeconds: number,
    operation: (sendRequest: SendRequest) => Promise<Value>,
  ) => {
    using deadline = createDeadline(remainingSeconds, timeoutError, server.signal, clock);
    return await operation(createRequestClient(server.endpoint, config, deadline.signal, clock));
  };

  try {
    const scoringServer = await runStage("serve", options, () => openServer());
    const getElapsedSeconds = startStopwatch(clock);
    const { vocabulary, scores, requestStats } = await runStage("score", options, () =>
      withDeadline(scoringServer, timeoutSeconds, async (sendRequest) => {
        const vocabulary = await fetchVocabulary(sendRequest);
        return {
          vocabulary,
          ...(await scoreDocuments({ sendRequest, documents, vocabulary, config, onProgress })),
        };
      }),
    );
    const scoringSeconds = getElapsedSeconds();

    const auditedServer = !shouldRestart
      ? scoringServer
      : await runStage("restart", options, async () => {
          // Stop the first server before starting the second: concurrent sandboxes could communicate through shared
          // mounts.
          await scoringServer[Symbol.asyncDispose]();
          using deadline = createDeadline(timeoutSeconds - getElapsedSeconds(), timeoutError, undefined, clock);
          const server = await openServer(deadline.signal);
          const restartedVocabulary = await withDeadline(server, timeoutSeconds - getElapsedSeconds(), fetchVocabulary);
          if (!isSameVocabulary(vocabulary, restartedVocabulary))
            throw new ContractViolation("/vocab must be the same after a restart");
          return server;
        });
    const preAuditSeconds = getElapsedSeconds();

    // Generated after scoring, so that the entry cannot predict the audited positions.
    const seed = createRandomSeed();
    const claims = documents.flatMap(({ id, text }, index): Claim[] =>
      scores[index] ? [{ id, text: Buffer.from(text), ...scores[index] }] : [],
    );
    const plan = planAudit(claims, vocabulary, config, createSeededRandom(seed));
    const getAuditSeconds = startStopwatch(clock);
    const audit = await runStage("audit", options, () =>
      withDeadline(auditedServer, (timeoutSeconds - preAuditSeconds) / plan.timedFraction, (sendRequest) =>
        runAudit({ sendRequest, plan, claims, vocabulary, config, onProgress }),
      ),
    );
    const peakMemorySamples = servers.flatMap((server) => server.getPeakMemoryBytes() ?? []);
    return {
      documents: documents.map((document, index) =>
        computeDocumentLoss(document, scores[index], audit.metrics.charged_nats_per_token),
      ),
      vocab_size: vocabulary.length,
      audit: { ...audit.metrics, seed, seconds: getAuditSeconds(), restarted: shouldRestart },
      failed_requests: { scoring: requestStats, audits: audit.requestStats },
      startup_seconds: scoringServer.startupSeconds,
      restart: { startup_seconds: shouldRestart ? auditedServer.startupSeconds : 0 },
      timing: {
        scoring_seconds: scoringSeconds,
        total_seconds: preAuditSeconds + getAuditSeconds() * plan.timedFraction,
      },
      peak_memory_bytes: peakMemorySamples.length ? Math.max(...peakMemorySamples) : null,
      raw: { vocabulary, scores, log: joinLogs() },
    };
  } catch (error) {
    throw attachFaultContext(error, { log: joinLogs(getFaultContext(error).log) });
  }
}

function computeDocumentLoss(
  { id, genre, text }: Document,
  scores: Scores | undefined,
  chargedNatsPerToken: number,
): DocumentLoss {
  const document = { id, genre, sha256: computeSha256(text), bytes: Buffer.byteLength(text) };
  if (!scores) return { ...document, tokens: 0, nats: document.bytes * UNANSWERED_NATS_PER_BYTE, answered: false };
  const tokenCount = scores.ids.length;
  const nats = computeNats(scores) + tokenCount * chargedNatsPerToken;
  return { ...document, tokens: tokenCount, nats, answered: true };
}
