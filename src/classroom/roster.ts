import type { CompetitionState } from "../validator/state/competition-state.ts";
import type { Entry } from "../validator/state/entries.ts";
import { isCounted, listUploadsByHotkey, type StoredUpload } from "./uploads.ts";

export interface Entrant {
  name: string;
  id: string | null;
  hotkey: string;
  /** The latest entry, or the status and reason of an upload that did not become an entry. */
  submission: Entry | { status: Exclude<StoredUpload["outcome"], "entered">; reason: string };
  notes: string[];
}

/** Lists every entrant who was imported or has committed, with the submission that counts for each. */
export function buildRoster(state: CompetitionState): Entrant[] {
  const histories = listUploadsByHotkey(state);
  const imported = [...histories].map(([hotkey, history]): Entrant => {
    const lastUpload = history.at(-1)!;
    const currentUpload = history.findLast(isCounted) ?? lastUpload;
    const { outcome, reason, entry } = currentUpload;
    return {
      name: lastUpload.name,
      id: lastUpload.studentId,
      hotkey,
      submission: outcome === "entered" ? state.entries.get(entry!) : { status: outcome, reason: reason! },
      notes: currentUpload === lastUpload ? [] : [`a later upload does not count: ${lastUpload.reason}`],
    };
  });
  const committed = state.entries
    .listLatestPerHotkey()
    .filter(({ hotkey }) => !histories.has(hotkey))
    .map((entry) => ({ name: entry.repo, id: null, hotkey: entry.hotkey, submission: entry, notes: [] }));
  return [...imported, ...committed];
}
