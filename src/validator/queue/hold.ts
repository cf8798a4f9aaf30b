import { assessAdmission, assessedReportSchema } from "../../grader/assessment.ts";
import { isPending } from "../../ladder/lifecycle.ts";
import type { CompetitionContext } from "../context.ts";
import type { Entry } from "../state/entries.ts";

/** False for a king, an entry that has played, and one that the operator approved. */
export function canHold(entry: Entry): boolean {
  return isPending(entry) && entry.approvedAt === null;
}

/** Removes the entry from the queue until the operator approves or rejects it. */
export function holdEntry({ state, rulebook, log }: CompetitionContext, entry: Entry, reason: string): void {
  const refundedEntries = state.entries.listByEntrant(entry).filter(({ status, spent }) => status === "held" && !spent);
  const hasRefundLeft = refundedEntries.length < rulebook.submissions_per_hotkey;
  state.database.transaction(() => {
    if (state.getOpenDuel()?.entrant === entry.id) state.closeDuel();
    state.entries.applyEvent(entry.id, { type: "held", hasRefundLeft }, { reason, faultCount: 0, notBeforeMs: 0 });
  });
  log.warn({ entry: entry.id, reason }, "entry held; run `tiltyard validator approve ID` or `reject ID`");
}

/** Derives `provisional` and holds from the reports of entries that an earlier release admitted or a restore adopted. */
export function assessStoredReports(context: CompetitionContext): void {
  const { database, competition, entries } = context.state;
  const sql = `SELECT id FROM entries JOIN reports USING (competition, id)
    WHERE competition = ? AND provisional IS NULL AND fingerprint IS NOT NULL AND instr(body, '"receipt"')`;
  for (const { id } of database.all<{ id: number }>(sql, competition)) {
    const report = assessedReportSchema.safeParse(entries.getReport(id)).data;
    const { provisional, hold } = report ? assessAdmission(report) : {};
    if (!provisional) continue;
    database.transaction(() => {
      entries.update(id, { provisional });
      const entry = entries.get(id);
      if (hold && canHold(entry)) holdEntry(context, entry, hold);
    });
  }
}
