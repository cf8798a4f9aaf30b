import type { Rules } from "../ladder/competition.ts";
import { sealUnits } from "../ladder/decision/sealed-units.ts";
import { encryptRows, pickRowFields } from "../ladder/pool/rows.ts";
import { getPoolKey, toPublicRulebook } from "../ladder/pool/settings.ts";
import { judge } from "../ladder/verdict.ts";
import type { LadderEvent } from "../records/schemas.ts";

/**
 * Returns the publishable form of a genesis or duel event. On a private pool, that has the public rules, the summary,
 * the scores and verdict that follow from it, and the encrypted rows. Any other event is returned unchanged.
 */
export function sealEvent(rules: Rules, event: LadderEvent): LadderEvent {
  const poolKey = getPoolKey(event.rules.settings);
  if (poolKey === undefined) return event;
  const rulebook = toPublicRulebook(event.rules);
  const kind = event.challenger ? "duel" : "genesis";
  // An allowlist, since a unit's other fields describe its document.
  const units = sealUnits({ rules, rulebook, kind, units: event.units }).map((unit) => {
    const { unit_id, task, round, void_reason, sealed, summary } = unit;
    return {
      unit_id,
      task,
      round,
      void: unit.void,
      void_reason,
      ...pickRowFields(unit),
      sealed,
      ...(summary && { summary }),
    };
  });
  const seed = { duelId: event.duel_id!, entropy: event.seed };
  const { scores, dethroned, verdict } = judge({ rules, rulebook, kind, seed, units });
  const sealedRows = encryptRows(poolKey, event.event_id, event.units);
  return { ...event, rules: rulebook, units, scores, dethroned, verdict, sealed_rows: sealedRows };
}
