import { stat } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../base/faults.ts";
import { parseInput } from "../../base/schema.ts";
import { sum, sumBy } from "../../base/sum.ts";
import { readUserJson } from "../../base/text.ts";
import { estimateWeightedMean } from "../../ladder/statistics.ts";
import { MAX_RESULT_BYTES } from "./result.ts";

/** Bits per byte over the same documents. `difference` is B minus A, so a negative value favours B. */
export interface Difference {
  documents: number;
  bytes: number;
  a_bpb: number;
  b_bpb: number;
  difference: number;
  standard_error: number | null;
  /** The 95% confidence interval, paired by document. Null for a single document. */
  interval: [number, number] | null;
}

export interface Comparison extends Difference {
  /** Null when the interval includes zero. */
  better: "a" | "b" | null;
  wins: { a: number; b: number };
  per_genre: Record<string, Difference>;
}

const documentSchema = z.object({
  id: z.string(),
  genre: z.string(),
  bytes: z.int().positive(),
  nats: z.number(),
  sha256: z.string(),
});

const resultSchema = z.object({
  status: z.string(),
  error: z.string().nullish(),
  details: z.object({ per_document: z.array(documentSchema).optional() }).nullish(),
});

type DocumentScore = z.infer<typeof documentSchema>;

/**
 * Compares two `grade` results on the same documents. Each path is a `result.json` or a directory that contains one.
 */
export async function compareResults(pathA: string, pathB: string): Promise<Comparison> {
  const [scoresA, scoresB] = [await readScores(pathA), await readScores(pathB)];
  const createPairingError = (id: string, problem: string) =>
    new InputError(`document "${id}" ${problem}; grade both entries on the same --documents`);
  for (const id of scoresB.keys())
    if (!scoresA.has(id)) throw createPairingError(id, `is in ${pathB} but not in ${pathA}`);
  const pairs = [...scoresA.values()].map((scoreA): [DocumentScore, DocumentScore] => {
    const scoreB = scoresB.get(scoreA.id);
    if (!scoreB) throw createPairingError(scoreA.id, `is in ${pathA} but not in ${pathB}`);
    if (scoreA.sha256 !== scoreB.sha256) throw createPairingError(scoreA.id, "has different text in the two results");
    return [scoreA, scoreB];
  });

  const overall = computeDifference(pairs);
  const [lowerBound, upperBound] = overall.interval ?? [0, 0];
  const genres = [...Map.groupBy(pairs, ([{ genre }]) => genre)].sort(([genreA], [genreB]) =>
    genreA.localeCompare(genreB),
  );
  return {
    ...overall,
    better: upperBound < 0 ? "b" : lowerBound > 0 ? "a" : null,
    wins: { a: pairs.filter(([a, b]) => a.nats < b.nats).length, b: pairs.filter(([a, b]) => b.nats < a.nats).length },
    per_genre: Object.fromEntries(genres.map(([genre, genrePairs]) => [genre, computeDifference(genrePairs)])),
  };
}

function computeDifference(pairs: [DocumentScore, DocumentScore][]): Difference {
  const byteCounts = pairs.map(([{ bytes }]) => bytes);
  const computeBpb = (side: 0 | 1) => sumBy(pairs, (pair) => pair[side].nats) / Math.LN2 / sum(byteCounts);
  const { mean, standardError, interval } = estimateWeightedMean(
    pairs.map(([a, b]) => (b.nats - a.nats) / Math.LN2 / a.bytes),
    byteCounts,
  );
  return {
    documents: pairs.length,
    bytes: sum(byteCounts),
    a_bpb: computeBpb(0),
    b_bpb: computeBpb(1),
    difference: mean,
    standard_error: standardError,
    interval,
  };
}

async function readScores(resultPath: string): Promise<Map<string, DocumentScore>> {
  const path = (await stat(resultPath).catch(() => undefined))?.isDirectory()
    ? join(resultPath, "result.json")
    : resultPath;
  const { status, error, details } = parseInput(resultSchema, await readUserJson(path, MAX_RESULT_BYTES), path);
  if (status !== "completed") throw new InputError(`${path} has no score to compare: ${error ?? status}`);
  if (!details?.per_document?.length)
    throw new InputError(`${path} has no details.per_document; create it with tiltyard grade`);
  return new Map(details.per_document.map((document) => [document.id, document]));
}
