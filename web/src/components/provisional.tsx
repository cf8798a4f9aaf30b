// Labels for a provisional score. Each renders nothing without a `reason`.
import { Notice } from "./fallbacks.tsx";
import { Badge } from "./labels.tsx";

type Reason = string | null | undefined;

export function ProvisionalNotice({ reason }: { reason: Reason }) {
  if (!reason) return null;
  return (
    <Notice tone="warning">
      <b>Provisional:</b> <bdi>{reason}</bdi>
    </Notice>
  );
}

/** For a table cell, below an `EntryName`. */
export function ProvisionalLabel({ reason }: { reason: Reason }) {
  if (!reason) return null;
  return (
    <span className="reason">
      <Badge tone="warning">Provisional</Badge> <bdi>{reason}</bdi>
    </span>
  );
}
