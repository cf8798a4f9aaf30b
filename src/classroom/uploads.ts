import type { CompetitionState } from "../validator/state/competition-state.ts";

/** A row of the `hand_ins` table; the keys are its columns. Student names are stored only here, and never published. */
export interface StoredUpload {
  hotkey: string;
  name: string;
  studentId: string | null;
  /** The entry's digest, or the SHA-256 of the refusal message if the upload is broken. Identifies a re-import. */
  content: string;
  modifiedMs: number;
  outcome: "entered" | "broken" | "late" | "over-limit";
  reason: string | null;
  /** The ladder entry's id if `outcome` is `entered`. */
  entry: number | null;
}

type UploadTable = Pick<CompetitionState, "database" | "competition">;

/** Whether the upload replaces the entrant's earlier uploads. `late` and `over-limit` uploads do not. */
export const isCounted = ({ outcome }: StoredUpload) => outcome === "entered" || outcome === "broken";

export function insertUpload({ database, competition }: UploadTable, upload: StoredUpload): void {
  database.insert("hand_ins", { competition, ...upload });
}

/** Each hotkey's uploads are ordered oldest first. */
export function listUploadsByHotkey({ database, competition }: UploadTable): Map<string, StoredUpload[]> {
  const rows = database.all<StoredUpload>("SELECT * FROM hand_ins WHERE competition = ? ORDER BY id", competition);
  return Map.groupBy(rows, ({ hotkey }) => hotkey);
}
