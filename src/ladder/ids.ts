import { computeSha256 } from "../base/hash.ts";

/** An entry's location on the Hub. */
export interface Ref {
  key: string;
  repo: string;
  /** 40 hex digits. */
  revision: string;
}

export type EventKind = "genesis" | "duel" | "vacate";

export function refOf(repo: string, revision: string): Ref {
  return { key: computeSha256(`${repo}@${revision}`).slice(0, 16), repo, revision };
}

/** At genesis the entry is the challenger and there is no king. */
export function duelId(specVersion: number, challenger: Ref, king: Ref | null): string {
  const fields = [specVersion, challenger.key, challenger.revision, king?.key ?? "none", king?.revision ?? "none"];
  return computeSha256(fields.join("|"));
}

/** `block` is the ladder's own counter, not a chain height. `subject` is the duel's id, or the vacated king's key. */
export function eventId(kind: EventKind, block: number, subject: string): string {
  return computeSha256(`event|${kind}|${block}|${subject}`);
}
