/**
 * `crowned` persists after the entry is dethroned. `duelled` lost its challenge. `set-aside` reached `max_faults`
 * consecutive harness faults, and its submission is unspent. `held` awaits the operator's approval, also unspent.
 * `transitionEntry` defines the transitions.
 */
export const ENTRY_STATUSES = [
  "queued",
  "crowned",
  "duelled",
  "void",
  "missing",
  "refused",
  "duplicate",
  "vacated",
  "set-aside",
  "held",
] as const;

export type EntryStatus = (typeof ENTRY_STATUSES)[number];

/** The `reason` of a held entry or a king after `validator reject`. Stored and published, so it must not change. */
export const OPERATOR_REJECTION_REASON = "rejected by the operator";

export function hasSubmissionLeft(
  terms: { submissions_per_hotkey: number },
  hotkeyEntries: { spent: boolean | 0 | 1 }[],
): boolean {
  return hotkeyEntries.filter(({ spent }) => spent).length < terms.submissions_per_hotkey;
}
