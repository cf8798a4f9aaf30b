import { z } from "zod";

/** The fields of an admission report that its assessment reads. Released reports have no `held_out_search`. */
export const assessedReportSchema = z.object({
  machine: z.object({ isolated: z.boolean() }),
  receipt: z.object({ decision: z.string() }),
  evidence: z.object({ control: z.object({ seed: z.string(), inconclusive: z.string().optional() }).nullable() }),
  held_out_search: z.string().nullish(),
});

export interface Assessment {
  /** Why the entry's scores are provisional. */
  provisional?: string;
  /** Why the entry must not play until the operator approves it. */
  hold?: string;
}

/** Both reasons are fixed text, since signed events repeat them. The report has the details. */
export function assessAdmission(report: z.output<typeof assessedReportSchema>): Assessment {
  const { machine, receipt, evidence } = report;
  const isReviewed = receipt.decision === "pass";
  // An entry can cause these itself, whereas the other limitations are the operator's choice.
  const inconclusiveChecks = [
    evidence.control?.inconclusive !== undefined && "the control replay was inconclusive",
    report.held_out_search === "incomplete" && "the search for held-out text was incomplete",
  ].filter(Boolean);
  const limitations = [
    !isReviewed && "the code was not reviewed",
    !evidence.control && "the control replay was disabled",
    ...inconclusiveChecks,
    !machine.isolated && "the entry ran without a sandbox",
  ].filter(Boolean);
  const isHeld = !isReviewed && inconclusiveChecks.length > 0;
  return {
    ...(limitations.length > 0 && { provisional: limitations.join(", ") }),
    ...(isHeld && { hold: `${inconclusiveChecks.join(", ")}, and the code was not reviewed` }),
  };
}
