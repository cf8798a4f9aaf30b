// Converts Attune's events to Tiltyard's schema, so that the same checks apply. Its stores contain no rules, so its
// published defaults are used.
import { z } from "zod";
import type { Rules } from "../../ladder/competition.ts";
import { termsSchema } from "../../ladder/terms.ts";
import { eventSchema, type LadderEvent, sideSchema, unitSchema, verdictSchema } from "../../records/schemas.ts";
import { type DealtUnit, type PreparedUnit, vectorRules } from "./rules.ts";

/** The only competition that Attune runs; its stores do not name it. */
export const ATTUNE_COMPETITION = vectorRules.name;

/** Later versions changed the task list, and their deal algorithm is unknown. */
export const ATTUNE_SPEC_VERSION = 1;

const attuneSideSchema = sideSchema
  .pick({ key: true, repo: true, revision: true })
  .extend({ weights_sha256: z.string().nullish(), refused: z.string().nullish() })
  .transform(({ weights_sha256, refused = null, ...ref }) => ({
    ...ref,
    weights_sha256: weights_sha256 ?? "",
    refused,
    forfeit: refused,
    hotkey: null,
    commit_block: null,
  }));

const { shape } = eventSchema;

export const attuneEventSchema = eventSchema
  .omit({ rules: true })
  .extend({
    king: attuneSideSchema,
    challenger: attuneSideSchema.nullable().default(null),
    duel_id: shape.duel_id.default(null),
    seed: shape.seed.default(null),
    runs_per_task: shape.runs_per_task.default(null),
    scores: shape.scores.nullish().transform((scores) => scores ?? { king: null, challenger: null }),
    verdict: verdictSchema.partial().nullish(),
    benchmark: z.unknown().optional(),
    units: z.array(unitSchema.omit({ round: true, void_reason: true })).default([]),
  })
  .transform((event) => {
    const settings = { benchmark: "robotwin", runs_per_task: event.runs_per_task ?? undefined };
    return {
      ...event,
      verdict: event.kind === "vacate" ? null : event.verdict,
      benchmark: {},
      units: event.units.map((unit) => ({ ...unit, round: 0, void_reason: null })),
      rules: {
        ...termsSchema.parse({ rule: "margin", spec_version: event.spec_version }),
        competition: ATTUNE_COMPETITION,
        settings,
      },
    } as LadderEvent;
  });

export function getAttuneRules(event: LadderEvent): Rules {
  if (event.spec_version !== ATTUNE_SPEC_VERSION)
    return { ...vectorRules, deal: () => event.units, matches: () => true };
  // Attune does not publish demonstration seeds.
  return {
    ...vectorRules,
    matches: (dealtUnit: DealtUnit, unit: PreparedUnit) => dealtUnit.scene_seeds.includes(unit.scene_seed),
  };
}
