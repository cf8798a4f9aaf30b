import { sum, sumBy } from "../../base/sum.ts";
import { estimateWeightedMean } from "../../ladder/statistics.ts";

/** The reward is 0 at `BASELINE_BPB` (the organiser's GPT-2) and 1 at `BASELINE_BPB - FULL_REWARD_GAIN_BPB`. */
const BASELINE_BPB = 1.461;
const FULL_REWARD_GAIN_BPB = 0.211;

export const UNANSWERED_NATS_PER_BYTE = 8 * Math.LN2;

export interface DocumentLoss {
  id: string;
  genre: string;
  /** The digest of the document's text. */
  sha256: string;
  bytes: number;
  tokens: number;
  /** Includes the bias charged by the audit. */
  nats: number;
  /** An unanswered document is charged 8 bits per byte. */
  answered: boolean;
}

export interface Totals {
  bpb: number;
  /** Estimated from the variance between documents; null for a single document. */
  bpb_standard_error: number | null;
  nll_nats: number;
  bytes: number;
  documents: number;
  tokens: number;
}

export function computeTotals(losses: DocumentLoss[]): Totals {
  const byteCounts = losses.map(({ bytes }) => bytes);
  const { mean, standardError } = estimateWeightedMean(
    losses.map(({ nats, bytes }) => nats / Math.LN2 / bytes),
    byteCounts,
  );
  return {
    bpb: mean,
    bpb_standard_error: standardError,
    nll_nats: sumBy(losses, ({ nats }) => nats),
    bytes: sum(byteCounts),
    documents: losses.length,
    tokens: sumBy(losses, ({ tokens }) => tokens),
  };
}

export function computeTotalsByGenre(losses: DocumentLoss[]): Record<string, Totals> {
  const genres = [...Map.groupBy(losses, ({ genre }) => genre)];
  return Object.fromEntries(genres.map(([genre, group]) => [genre, computeTotals(group)]));
}

export function computeGain(bpb: number): number {
  return (BASELINE_BPB - bpb) / FULL_REWARD_GAIN_BPB;
}

export function computeReward(bpb: number): number {
  return Math.min(Math.max(computeGain(bpb), 0), 1);
}
