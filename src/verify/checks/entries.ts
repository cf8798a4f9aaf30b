import pMap from "p-map";
import { refOf } from "../../ladder/ids.ts";
import * as layout from "../../records/layout.ts";
import type { StoreReader } from "../../records/reader.ts";
import * as schemas from "../../records/schemas.ts";
import { assertRecord, assertRecordEqual, type Findings } from "../findings.ts";
import { readByDigest, readSignedFile, type SigningIdentity } from "./signed-files.ts";
import type { Challenge } from "./succession.ts";

const READ_OPTIONS = { concurrency: 8 };

export const formatEntryLocation = (id: number) =>
  `${layout.getEntryPagePath(layout.getEntryPageNumber(id))}, entry ${id}`;

/** Reads the entry pages, and checks that they are consistent with the count, hotkey files and reports. */
export async function readEntries(store: StoreReader, identity: SigningIdentity) {
  const entryCount =
    (await readSignedFile(store, identity, layout.ENTRY_COUNT_PATH, schemas.entryCountSchema))?.count ?? 0;
  const entries: schemas.Entry[] = [];
  for (let pageNumber = 0; ; pageNumber++) {
    const file = await readSignedFile(store, identity, layout.getEntryPagePath(pageNumber), schemas.entryPageSchema);
    assertRecord(
      file || pageNumber > layout.getEntryPageNumber(entryCount),
      layout.getEntryPagePath(pageNumber),
      `the page is missing, but the entry count is ${entryCount}`,
    );
    if (!file) break;
    entries.push(...file.entries);
  }
  // Pages are written before count.json, so they contain every id up to `entryCount`.
  for (let id = 1; id <= entryCount; id++)
    assertRecord(
      entries[id - 1]?.id === id,
      formatEntryLocation(id),
      `the entry is missing, but the entry count is ${entryCount}`,
    );
  const checkHotkey = async ([hotkey, hotkeyEntries]: [string, schemas.Entry[]]) => {
    const listedIds = (await readSignedFile(store, identity, layout.getHotkeyPath(hotkey), schemas.hotkeySchema))
      ?.entries;
    const unlistedEntry = hotkeyEntries.find(({ id }) => id <= entryCount && !listedIds?.includes(id));
    assertRecord(!unlistedEntry, layout.getHotkeyPath(hotkey), `the file does not list entry ${unlistedEntry?.id}`);
  };
  await pMap(
    Map.groupBy(entries, (entry) => entry.hotkey),
    checkHotkey,
    READ_OPTIONS,
  );
  const checkReport = async ({ id, report_sha256: digest }: schemas.Entry) => {
    if (digest) await readByDigest(store, layout.getReportPath(digest), digest, `entry ${id}`);
  };
  await pMap(entries, checkReport, READ_OPTIONS);
  return { entries, entryCount };
}

/** Checks each entry's fields against its event. A page may lag the index; `checkFreshness` bounds the lag. */
export function checkEntries(entries: schemas.Entry[], challenges: Challenge[], findings: Findings): void {
  const challengesByEventId = new Map(challenges.map((challenge) => [challenge.event_id, challenge]));
  const king = challenges.findLast(({ crowned_at }) => crowned_at !== null);
  for (const entry of entries) {
    const { key, hotkey, block, digest, status, reason, event_id } = entry;
    const location = formatEntryLocation(entry.id);
    assertRecordEqual(location, "its repository and revision give", key, refOf(entry.repo, entry.revision).key, "key");
    if (event_id === null && !["crowned", "vacated", "duelled"].includes(status)) continue;
    const matchingChallenge = challengesByEventId.get(event_id ?? "");
    assertRecord(
      matchingChallenge,
      location,
      `status is "${status}", but the index does not contain event ${event_id}`,
    );
    const expectedPrefix = `event ${matchingChallenge.seq} has`;
    assertRecordEqual(
      location,
      expectedPrefix,
      { key, hotkey, block, digest },
      {
        key: matchingChallenge.key,
        hotkey: matchingChallenge.hotkey,
        block: matchingChallenge.commit_block,
        digest: matchingChallenge.weights_sha256,
      },
    );
    if (entry.registration && matchingChallenge.registration)
      assertRecordEqual(location, expectedPrefix, entry.registration, matchingChallenge.registration, "registration");
    // The king's status can be `vacated` before the vacate event is published.
    const mayBeVacated = matchingChallenge.vacatedSeq !== undefined || matchingChallenge === king;
    if (status === "vacated" && mayBeVacated) continue;
    const expectedOutcome = {
      status: matchingChallenge.crowned_at === null ? "duelled" : "crowned",
      reason: matchingChallenge.forfeit,
    };
    assertRecordEqual(location, expectedPrefix, { status, reason }, expectedOutcome);
  }
  if (entries.length > 0) findings.checked.add(`the statuses and reports of ${entries.length} entries`);
}
