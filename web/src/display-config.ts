import { computeGain } from "../../src/grader/scoring/metrics.ts";
import { formatFixed, formatLabel, toPoints } from "./format.ts";

/** A competition's display text and metric. All other data comes from the records. */
export interface DisplayConfig {
  title: string;
  description: string;
  unitNoun: string;
  taskNoun: string;
  /** The domain's conventional metric, converted from a record's score by `fromScore`. */
  metric: { name: string; shortName: string; digitCount: number; fromScore(score: number): number };
}

const POINTS_METRIC = {
  name: "points",
  shortName: "points",
  digitCount: 1,
  fromScore: (score: number) => toPoints(score)!,
};

const DISPLAY_CONFIGS = new Map<string, DisplayConfig>([
  [
    "babylm",
    {
      title: "BabyLM",
      description: "Language models, retrained from their code and scored on held-out text.",
      unitNoun: "document",
      taskNoun: "genre",
      metric: {
        name: "bits per byte",
        shortName: "bits/byte",
        digitCount: 3,
        fromScore: (score) => (score - computeGain(0)) / (computeGain(1) - computeGain(0)),
      },
    },
  ],
  [
    "vector",
    {
      title: "Vector",
      description: "Robot policies that see one demonstration, then act in a new scene.",
      unitNoun: "scene",
      taskNoun: "task",
      metric: { ...POINTS_METRIC, name: "% success", shortName: "% success" },
    },
  ],
]);

export function getDisplayConfig(competition: string): DisplayConfig {
  return (
    DISPLAY_CONFIGS.get(competition) ?? {
      title: formatLabel(competition),
      description: "",
      unitNoun: "unit",
      taskNoun: "task",
      metric: POINTS_METRIC,
    }
  );
}

export function toMetricValue(competition: string, score: number | null | undefined): number | null {
  return typeof score === "number" ? getDisplayConfig(competition).metric.fromScore(score) : null;
}

export function formatMetric(competition: string, score: number | null | undefined): string {
  return formatFixed(toMetricValue(competition, score), getDisplayConfig(competition).metric.digitCount);
}
