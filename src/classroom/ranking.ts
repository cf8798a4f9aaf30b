import type { Rules } from "../ladder/competition.ts";
import { type Estimate, estimateWeightedMean } from "../ladder/statistics.ts";
import { computeMerit, getSideOutcome, type UnitRecord } from "../ladder/units.ts";
import { computeScores, estimateScore } from "../ladder/verdict.ts";
import type { Entrant } from "./roster.ts";

/** `unscored` is the harness's fault, and `held` awaits the operator. Every other status but `ranked` is the entrant's. */
export type StandingStatus = "ranked" | "broken" | "late" | "over-limit" | "refused" | "held" | "forfeit" | "unscored";

export type Unranked = { status: Exclude<StandingStatus, "ranked">; reason: string };

/** `units` records the entry's outcomes on the `king` side, as in a genesis. */
export type EntrantResult = { artifact: string; units: UnitRecord[] } | Unranked;

export interface Points {
  points: number;
  /** The 95% confidence interval. Null with fewer than two units. */
  interval: [number, number] | null;
}

export interface Standing extends Pick<Entrant, "name" | "id" | "hotkey" | "notes"> {
  /** Equal scores share a rank. */
  rank: number | null;
  status: StandingStatus;
  reason: string | null;
  /** The entry's id in the published records. */
  entry: number | null;
  points: number | null;
  interval: Points["interval"];
  /** Why `points` is provisional, or null if it is not. */
  provisional: string | null;
  /** The previous row's lead over this one, from paired per-unit differences. */
  gap: Points | null;
  /** Points on each task. */
  tasks: Record<string, number | null>;
}

const TIE_TOLERANCE = 1e-9;

/** Scores entrants on the units at `countedIndices`. Sorts by descending points, then unranked entrants by name. */
export function rankEntrants(
  rules: Rules,
  results: { entrant: Entrant; provisional: string | null; result: EntrantResult }[],
  countedIndices: number[],
): Standing[] {
  const sortedResults = results.toSorted((a, b) => a.entrant.name.localeCompare(b.entrant.name, "en"));
  const scoredResults = sortedResults
    .flatMap(({ entrant, provisional, result }) => {
      if (!("units" in result)) return [];
      const units = countedIndices.map((index) => result.units[index]!);
      const score = toPoints(estimateScore(rules, units, "king")!);
      return { entrant, provisional, artifact: result.artifact, units, notes: formatUnitNotes(result.units), ...score };
    })
    .sort((a, b) => (Math.abs(a.points - b.points) < TIE_TOLERANCE ? 0 : b.points - a.points));
  const resultsByArtifact = Map.groupBy(scoredResults, ({ artifact }) => artifact);

  const ranked = scoredResults.map(
    ({ entrant, provisional, artifact, units, notes, points, interval }, index): Standing => {
      const { average: _, ...tasks } = computeScores(rules, units, "king");
      const duplicateNames = resultsByArtifact
        .get(artifact)!
        .flatMap((duplicate) => (duplicate.entrant === entrant ? [] : duplicate.entrant.name));
      return {
        ...createEmptyStanding(entrant),
        rank: 1 + scoredResults.findIndex((other) => other.points - points < TIE_TOLERANCE),
        points,
        interval,
        provisional,
        gap: index > 0 ? estimateGap(rules, scoredResults[index - 1]!.units, units) : null,
        tasks: Object.fromEntries(Object.entries(tasks).map(([task, score]) => [task, score && 100 * score])),
        notes: [...entrant.notes, ...formatDuplicateNotes(duplicateNames), ...notes],
      };
    },
  );
  const unranked = sortedResults.flatMap(({ entrant, result }) =>
    "units" in result ? [] : { ...createEmptyStanding(entrant), ...result },
  );
  return [...ranked, ...unranked];
}

function createEmptyStanding({ name, id, hotkey, submission, notes }: Entrant): Standing {
  const entry = "id" in submission ? submission.id : null;
  const emptyScores = { points: null, interval: null, provisional: null, gap: null, tasks: {} };
  return { rank: null, name, id, hotkey, entry, status: "ranked", reason: null, ...emptyScores, notes };
}

function estimateGap(rules: Rules, above: UnitRecord[], below: UnitRecord[]): Points {
  const differences = above.map(
    (unit, index) => computeMerit(rules, unit, "king") - computeMerit(rules, below[index]!, "king"),
  );
  return toPoints(estimateWeightedMean(differences, rules.weights(above)));
}

function formatDuplicateNotes([first, ...others]: string[]): string[] {
  return first === undefined ? [] : [`the same entry as ${first}${others.length ? ` and ${others.length} more` : ""}`];
}

function formatUnitNotes(units: UnitRecord[]): string[] {
  const voidCount = units.filter((unit) => unit.void).length;
  const errors = units.flatMap((unit) => getSideOutcome(unit, "king").error ?? []);
  return [
    ...(errors.length > 0 ? [`${errors.length} of ${units.length} units failed: ${errors[0]}`] : []),
    ...(voidCount > 0 ? [`${voidCount} of ${units.length} units were void`] : []),
  ];
}

function toPoints({ mean, interval }: Estimate): Points {
  return { points: 100 * mean, interval: interval && [100 * interval[0], 100 * interval[1]] };
}
