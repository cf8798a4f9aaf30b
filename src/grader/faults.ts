import { EntrantFault } from "../base/faults.ts";

export type Stage =
  | "preflight"
  | "snapshot"
  | "scan"
  | "review"
  | "train"
  | "trial"
  | "control"
  | "serve"
  | "score"
  | "restart"
  | "audit";

/** The properties that the grader attaches to every error that it throws. */
export interface FaultContext {
  stage?: Stage;
  /** The tail of the entry's log. Never set after the entry has received held-out text. */
  log?: string;
}

/**
 * A violation of the replay contract. `rule` is fixed text. `detail` may contain values that the entry controls, even a
 * single number, so `redactError` removes it after the entry has received held-out text.
 */
export class ContractViolation extends EntrantFault {
  readonly rule: string;

  constructor(rule: string, detail?: string) {
    super(detail ? `${rule}: ${detail}` : rule);
    this.rule = rule;
  }
}

/** A violation that an audit proved, as opposed to a crash or a malformed response during an audit. */
export class AuditViolation extends ContractViolation {}

export function getFaultContext(error: unknown): FaultContext {
  const { stage, log } = (error ?? {}) as FaultContext;
  return { stage, log };
}

export function attachFaultContext<Thrown>(error: Thrown, context: FaultContext): Thrown {
  return error instanceof Error ? Object.assign(error, context) : error;
}

/** Returns an equivalent error that contains no log output or response data from the entry. */
export function redactError(error: unknown): unknown {
  if (!(error instanceof EntrantFault)) return attachFaultContext(error, { log: undefined });
  const rule = error instanceof ContractViolation ? error.rule : "the entry broke the replay contract";
  const fault = error instanceof AuditViolation ? new AuditViolation(rule) : new ContractViolation(rule);
  return attachFaultContext(fault, { stage: getFaultContext(error).stage });
}
