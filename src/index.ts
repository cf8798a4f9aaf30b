// Tiltyard as a library: the rules, the grader and `verify`. docs/library.md has examples.

import { getCompetition } from "./competitions/registry.ts";
import type { VerifyHooks } from "./verify/store.ts";
import {
  type VerifyOptions as InternalVerifyOptions,
  type Verification,
  verify as verifyWithHooks,
} from "./verify/verify.ts";

export { type Blame, blameOf, EntrantFault, HarnessFault, InputError } from "./base/faults.ts";
export type { OnProgress, Progress } from "./base/progress.ts";
export { type BabylmSettings, babylmRules } from "./competitions/babylm/rules.ts";
export { vectorRules } from "./competitions/vector/rules.ts";
export type { VectorSettings } from "./competitions/vector/settings.ts";
export { type Document, readDocuments } from "./datasets/documents.ts";
export { type GraderConfig, graderConfig } from "./grader/config.ts";
export { auditServer } from "./grader/evaluate.ts";
export { type GradeOptions, gradeEntry } from "./grader/grade.ts";
export { type Comparison, compareResults } from "./grader/output/compare.ts";
export type { CompletedResult, FailedResult, Result } from "./grader/output/result.ts";
export { digestEntry } from "./grader/snapshot.ts";
export { type Commitment, formatCommitment, parseCommitment } from "./ladder/commitment.ts";
export type { Competition, Outcome, Rules, Unit } from "./ladder/competition.ts";
export type { DealSeed, SeedBlock } from "./ladder/draws.ts";
export { duelId, eventId, type Ref, refOf } from "./ladder/ids.ts";
export { places, type Weights, weightsOf } from "./ladder/rewards.ts";
export { type Rulebook, type Terms, termsSchema } from "./ladder/terms.ts";
export type { UnitRecord } from "./ladder/units.ts";
export { type Judgement, judge, type Verdict } from "./ladder/verdict.ts";
export { readStore } from "./records/reader.ts";
export type { LadderEvent } from "./records/schemas.ts";
export { useEngine } from "./toolchain/engine.ts";
export type { Verification };

export type VerifyOptions = Omit<InternalVerifyOptions, keyof VerifyHooks>;

/** Checks a store as `tiltyard verify` does. With `weights`, call `useEngine` first. */
export function verify(options: VerifyOptions): Promise<Verification> {
  return verifyWithHooks({ ...options, getCompetition });
}
