import type { EntryStatus } from "./entry.ts";

export interface EntryState {
  status: EntryStatus;
  /** Whether the entry counts toward its hotkey's `submissions_per_hotkey`. The database stores 0 or 1. */
  spent: boolean | 0 | 1;
}

export interface EntryTransition extends EntryState {
  spent: boolean;
  /** If true, this is the state of an additional entry, and the previous entry is unchanged. */
  isNewEntry: boolean;
}

export type EntryEvent =
  /** Applies to the hotkey's latest entry with the same revision and digest, or to `undefined` if there is none. */
  | { type: "committed"; isLate: boolean; hasSubmissionLeft: boolean }
  | { type: "requeued"; hasSubmissionLeft: boolean }
  | ({ type: "duplicate-detected" } & DuplicateDetails)
  | { type: "admission-refused" }
  /** The Hub did not show the revision within the grace period. */
  | { type: "not-found" }
  /** The operator asked for a refused entry to be admitted again. */
  | { type: "readmitted" }
  /** Without `hasRefundLeft` the submission stays spent, so that holds cannot give unlimited admission attempts. */
  | { type: "held"; hasRefundLeft: boolean }
  | { type: "approved"; hasSubmissionLeft: boolean }
  /** The operator refused a held entry. */
  | { type: "rejected" }
  | { type: "fault-limit-reached" }
  | { type: "challenge-finished"; outcome: ChallengeOutcome }
  | { type: "vacated" };

/** A duplicate spends its submission unless one of these is true. */
export interface DuplicateDetails {
  /** Both entries name the same repository and revision. */
  isSameRevision: boolean;
  /** The original is this hotkey's set-aside or held entry, which needs the submission in order to be queued. */
  isOriginalDeferredForHotkey: boolean;
  /** The original is a later entry, admitted first because a harness fault delayed this one. */
  wasOvertakenDuringFault: boolean;
}

const CHALLENGE_STATUSES = { won: "crowned", lost: "duelled", void: "void", "genesis-forfeit": "refused" } as const;

export type ChallengeOutcome = keyof typeof CHALLENGE_STATUSES;

/**
 * The entry state machine: no other code decides an entry's `status` or `spent`.
 * Returns undefined if `event` has no effect in `state`.
 */
export function transitionEntry(state: EntryState | undefined, event: EntryEvent): EntryTransition | undefined {
  if (event.type === "committed" && state?.status !== "set-aside") {
    const wasNeverEvaluated = state?.status === "missing" || (state?.status === "refused" && !state.spent);
    if (state && !(wasNeverEvaluated && event.hasSubmissionLeft)) return undefined;
    const isAccepted = event.hasSubmissionLeft && !event.isLate;
    return { status: isAccepted ? "queued" : "refused", spent: isAccepted, isNewEntry: true };
  }
  if (!state) return undefined;
  const transitionIf = (isAllowed: boolean, status: EntryStatus, spent = Boolean(state.spent)) =>
    isAllowed ? { status, spent, isNewEntry: false } : undefined;

  switch (event.type) {
    // A set-aside entry met the deadline when it was first committed, so `isLate` does not apply.
    case "committed":
    case "requeued":
      return transitionIf(state.status === "set-aside" && event.hasSubmissionLeft, "queued", true);
    case "duplicate-detected": {
      const isRefunded = event.isSameRevision || event.isOriginalDeferredForHotkey || event.wasOvertakenDuringFault;
      return transitionIf(isPending(state), "duplicate", !isRefunded);
    }
    case "admission-refused":
      return transitionIf(isPending(state), "refused");
    case "not-found":
      return transitionIf(isPending(state), "missing");
    case "readmitted":
      return transitionIf(state.status === "refused" && Boolean(state.spent), "queued");
    case "held":
      return transitionIf(isPending(state), "held", Boolean(state.spent) && !event.hasRefundLeft);
    case "approved":
      return transitionIf(state.status === "held" && (Boolean(state.spent) || event.hasSubmissionLeft), "queued", true);
    case "rejected":
      return transitionIf(state.status === "held", "refused", true);
    case "fault-limit-reached":
      return transitionIf(state.status === "queued", "set-aside", false);
    case "challenge-finished":
      return transitionIf(state.status === "queued", CHALLENGE_STATUSES[event.outcome]);
    case "vacated":
      return transitionIf(state.status === "crowned", "vacated");
  }
}

/** Whether the validator will process the entry without the operator's action. */
export function isPending({ status }: EntryState): boolean {
  return status === "queued" || status === "set-aside";
}

/** Whether the entry has spent a submission, or will when it is requeued or approved. */
export function isSubmission({ status, spent }: EntryState): boolean {
  return Boolean(spent) || status === "set-aside" || status === "held";
}
