import { computeSha256 } from "../../base/hash.ts";
import { formatCanonicalJson } from "../../records/json.ts";
import { MANIFEST_PATH } from "../../records/layout.ts";
import type { EventSide, EventSummary, LadderEvent, Manifest } from "../../records/schemas.ts";
import { getEventEntry, getKingAfterEvent, isCrowning } from "../../records/summary.ts";
import { assertRecord, assertRecordEqual, type Findings } from "../findings.ts";

/** An entry's side of the genesis or duel that it played, with the outcome. */
export interface Challenge extends EventSide {
  seq: number;
  event_id: string;
  /** Null if the entry lost. */
  crowned_at: string | null;
  /** The seq of the event that vacated it. */
  vacatedSeq?: number;
}

/** Checks the sequence of kings, using index lines only. */
export class SuccessionChecker {
  private lastEvent: EventSummary | undefined;
  private readonly seqByEntryKey = new Map<string, number>();
  private readonly isStandalone: boolean;

  /** A standalone store contains one duel outside any ladder, so its king has no crowning event. */
  constructor(isStandalone: boolean) {
    this.isStandalone = isStandalone;
  }

  addEvent(event: EventSummary, location: string): void {
    const king = this.lastEvent ? getKingAfterEvent(this.lastEvent) : null;
    if (this.lastEvent) {
      assertRecord(!this.isStandalone, location, "a store without a chain must contain only one event");
      assertRecord(
        event.block > this.lastEvent.block,
        location,
        `block ${event.block} must exceed the previous event's block ${this.lastEvent.block}`,
      );
    }
    if (event.kind === "genesis")
      assertRecord(!king, location, `a genesis requires that there is no king, but ${king?.repo} is king`);
    else if (!this.isStandalone) assertRecordEqual(location, "the preceding events give", event.king, king, "king");
    if (event.kind !== "vacate") {
      const { key, repo } = getEventEntry(event);
      assertRecord(
        !this.seqByEntryKey.has(key),
        location,
        `${repo} already played in event ${this.seqByEntryKey.get(key)}`,
      );
      this.seqByEntryKey.set(key, event.seq);
    }
    this.lastEvent = event;
  }
}

/** Tracks and checks the fields that only event files contain: each entry's identity, and the rules of each seed. */
export class ChallengeHistory {
  /** Oldest first. */
  readonly challenges: Challenge[] = [];
  private king: Challenge | undefined;
  private readonly seqByDigest = new Map<string, number>();
  private rules: { block: number; digest: string } | undefined;
  private readonly findings: Findings;

  constructor(findings: Findings) {
    this.findings = findings;
  }

  addEvent(seq: number, event: LadderEvent, location: string): void {
    const { king } = this;
    if (king && event.kind !== "genesis") {
      const getIdentity = ({ weights_sha256, hotkey, commit_block }: EventSide) => ({
        weights_sha256,
        hotkey,
        commit_block,
      });
      // Attune omits the digest of a king that it could not fetch.
      if (event.king.weights_sha256)
        assertRecordEqual(location, "its crowning event has", getIdentity(event.king), getIdentity(king), "king");
      // A king that was crowned without a registration may have been given one since.
      if (king.registration && event.king.registration)
        assertRecordEqual(
          location,
          "its crowning event has",
          event.king.registration,
          king.registration,
          "king.registration",
        );
      if (event.kind === "vacate") king.vacatedSeq = seq;
    }
    if (event.kind !== "vacate") this.addChallenge(seq, event, location);
    this.addRules(event, location, `event ${seq}`);
  }

  private addChallenge(seq: number, event: LadderEvent, location: string): void {
    const crowned_at = isCrowning(event) ? event.finished_at : null;
    const challenge = { ...getEventEntry(event), seq, event_id: event.event_id, crowned_at };
    const { repo, weights_sha256: digest } = challenge;
    const originalSeq = digest && this.seqByDigest.get(digest);
    assertRecord(!originalSeq, location, `${repo} played, but is a duplicate of the entry in event ${originalSeq}`);
    this.checkSubmissionCount(challenge, event, location);
    this.seqByDigest.set(digest, seq);
    this.challenges.push(challenge);
    if (crowned_at) this.king = challenge;
  }

  /** Counts as the validator does: by registration or hotkey. Only entries that played are counted. */
  private checkSubmissionCount(
    { repo, hotkey, registration, commit_block: commitBlock }: Challenge,
    event: LadderEvent,
    location: string,
  ): void {
    // An entry that was committed before these rules were published may have been accepted under a higher limit.
    if (!registration || commitBlock === null || commitBlock <= (event.rules_block ?? Infinity)) return;
    const limit = event.rules.submissions_per_hotkey;
    const earlierSeqs = this.challenges
      .filter((earlier) => earlier.registration === registration || earlier.hotkey === hotkey)
      .map(({ seq }) => seq);
    assertRecord(
      earlierSeqs.length < limit,
      location,
      `${repo} played, but registration ${registration} had no submission left after event ${earlierSeqs.at(-1)} (submissions_per_hotkey = ${limit})`,
    );
  }

  /** Rules are published before any seed is drawn under them, so each `rules_block` identifies one set of rules. */
  addRules(
    { rules, rules_block: block }: Pick<Manifest, "rules" | "rules_block">,
    location: string,
    description: string,
  ): void {
    if (block === null || block === undefined) return;
    const previousRules = this.rules;
    this.rules = { block, digest: computeSha256(formatCanonicalJson(rules)) };
    if (!previousRules) return;
    // The manifest is read first, so it may be older than the events of a running validator.
    if (location === MANIFEST_PATH && block < previousRules.block) return;
    assertRecord(
      block >= previousRules.block,
      location,
      `rules_block is ${block}, less than the previous event's ${previousRules.block}`,
    );
    if (block > previousRules.block)
      this.findings.notes.push(`the rules were republished at block ${block}, before ${description}`);
    else
      assertRecord(
        this.rules.digest === previousRules.digest,
        location,
        `the rules differ from those published at block ${block}`,
      );
  }
}

/** Requires `seed.block = max(commit_block, rules_block) + 1`, so that the validator cannot choose the seed. */
export function checkSeedBlock(event: LadderEvent, location: string): void {
  if (event.kind === "vacate") return;
  const { commit_block: commitBlock } = getEventEntry(event);
  assertRecord(event.seed, location, "a ladder's duel must have a seed");
  assertRecord(
    commitBlock !== null && typeof event.rules_block === "number",
    location,
    "commit_block or rules_block is missing, so the seed block cannot be derived",
  );
  const expectedBlock = Math.max(commitBlock, event.rules_block) + 1;
  assertRecordEqual(
    location,
    "the first block after the commitment and the rules is",
    event.seed.block,
    expectedBlock,
    "seed.block",
  );
}
