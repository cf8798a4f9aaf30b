import { basename, dirname } from "node:path";
import { z } from "zod";
import { InputError } from "../base/faults.ts";
import { SHA256_HEX } from "../base/hash.ts";
import { isAddress } from "../chain/address.ts";
import { ATTUNE_COMPETITION, attuneEventSchema, getAttuneRules } from "../competitions/vector/attune.ts";
import type { Ref } from "../ladder/ids.ts";
import { findStores } from "../records/find.ts";
import { CorruptRecordError, parseRecord, readStore } from "../records/reader.ts";
import { type EventSummary, eventSchema } from "../records/schemas.ts";
import { getKingAfterEvent } from "../records/summary.ts";
import { checkEvent, checkRedundantFields } from "./checks/event.ts";
import { Findings, VerificationError } from "./findings.ts";
import { checkStore, findPlugin, type StoreOptions } from "./store.ts";

export interface VerifyOptions extends StoreOptions {
  /** A directory or URL: one store, an arena's `records`, the arena, or a dashboard. */
  store?: string | undefined;
  /** With `store`: an event's seq, id or id prefix. Without it: the path or URL of an event file. */
  event?: string | undefined;
}

/** `incomplete`: no check failed, but a requested check could not be run. */
export type Status = "verified" | "incomplete" | "failed";

export interface StoreVerification {
  location: string;
  status: Status;
  /** The first failed check. The keys of this interface are public: in `--json` and in the library. */
  problem: { place: string; message: string } | null;
  /** The next four fields are null if `problem` is set, or if the store does not contain the value. */
  competition: string | null;
  signer: string | null;
  head: { seq: number; hash: string | null } | null;
  king: Ref | null;
  checked: string[];
  not_checked: string[];
  cannot_check_here: string[];
  notes: string[];
}

export interface Verification {
  ok: boolean;
  status: Status;
  stores: StoreVerification[];
}

type StoreSummary = Partial<Pick<StoreVerification, "competition" | "signer" | "head" | "king">>;

/** Checks published records. Needs no arena, and does not modify the store. */
export async function verify(options: VerifyOptions): Promise<Verification> {
  const { signer, store, event } = options;
  const head = options.head?.toLowerCase();
  if (signer !== undefined && !isAddress(signer))
    throw new InputError(`--signer must be an SS58 address, not "${signer}"`);
  if (head !== undefined && !SHA256_HEX.test(head))
    throw new InputError(`--head must be 64 hex digits (the hash in head.json), not "${options.head}"`);
  if (store === undefined && event === undefined)
    throw new InputError("no store was specified; pass a store directory or URL, or --event FILE");
  if (options.retrain && options.corpus === undefined)
    throw new InputError("--retrain requires --corpus DIR, the arena's training corpus");
  if (!options.retrain && (options.corpus !== undefined || options.tolerance !== undefined))
    throw new InputError("--corpus and --tolerance apply only to --retrain; add --retrain");
  if (!options.weights && !options.retrain && (options.hub !== undefined || options.entries?.length))
    throw new InputError("--hub and --entry apply only to --weights and --retrain; add --weights or --retrain");
  const stores =
    store === undefined
      ? await verifyEventFile(event!, { ...options, head })
      : await verifyStores(store, { ...options, head });
  const status =
    (["failed", "incomplete"] as const).find((candidate) => stores.some((result) => result.status === candidate)) ??
    "verified";
  return { ok: status === "verified", status, stores };
}

async function verifyStores(root: string, options: VerifyOptions): Promise<StoreVerification[]> {
  const locations = await findStores(root);
  if (locations.length === 0)
    throw new InputError(`${root} contains no store: it has no manifest.json, index or competitions.json`);
  const eventFilter = options.event === undefined ? undefined : createEventFilter(options.event);
  if (locations.length > 1 && (options.head || /^\d{1,7}$/.test(options.event ?? ""))) {
    const choices = locations.join(" or ");
    throw new InputError(`${options.head ? "a head" : "an event's number"} applies to a single store; pass ${choices}`);
  }
  const results: StoreVerification[] = [];
  for (const location of locations) {
    let isSelected = true;
    const result = await buildVerification(location, async (findings) => {
      const { manifest, lines } = await checkStore(location, options, eventFilter, findings);
      isSelected = !eventFilter || lines.some(({ summary }) => eventFilter(summary));
      const lastLine = lines.at(-1);
      return {
        competition: manifest?.competition ?? ATTUNE_COMPETITION,
        signer: manifest?.signer ?? null,
        head: { seq: lines.length, hash: (manifest && lastLine?.hash) ?? null },
        king: lastLine ? getKingAfterEvent(lastLine.summary) : null,
      };
    });
    if (isSelected) results.push(result);
  }
  if (results.length === 0) throw new InputError(`${root} has no event ${options.event}`);
  return results;
}

function createEventFilter(event: string): (summary: EventSummary) => boolean {
  if (/^\d{1,7}$/.test(event)) return ({ seq }) => seq === Number(event);
  if (/^[0-9a-f]{8,64}$/i.test(event)) return ({ event_id }) => event_id.startsWith(event.toLowerCase());
  throw new InputError(
    `with a store, --event must be an event's number or at least 8 digits of its id, not "${event}"`,
  );
}

/** Checks `file` against its store's index if it is inside a store, and otherwise only recomputes the event. */
async function verifyEventFile(file: string, options: VerifyOptions): Promise<StoreVerification[]> {
  const [, root = ".", id] = /^(?:(.*)[/\\])?events[/\\]([0-9a-f]{64})\.json$/.exec(file) ?? [];
  if (id && (await findStores(root)).length === 1) return verifyStores(root, { ...options, event: id });
  const text = (await readStore(dirname(file)).bytes(basename(file)))?.toString();
  if (text === undefined)
    throw new InputError(`--event file ${file} does not exist; to select an event by id, also pass its store`);
  const storeOption = (["signer", "head", "replay", "weights", "retrain", "chain"] as const).find(
    (option) => options[option],
  );
  if (storeOption) throw new InputError(`--${storeOption} requires the store that contains this event`);
  const checkEventFile = async (findings: Findings) => {
    const isTiltyardEvent = "rules" in parseRecord(z.looseObject({}), text, file);
    const event = parseRecord(isTiltyardEvent ? eventSchema : attuneEventSchema, text, file);
    const rules = isTiltyardEvent ? findPlugin(options, event.rules.competition)?.rules : getAttuneRules(event);
    findings.checked.add(checkEvent(event, rules, file, findings) ? "ids, the deal, scores and the verdict" : "ids");
    if (isTiltyardEvent) checkRedundantFields(event, file);
    findings.notChecked.add("the event's author, seed, outcomes and files, which require its store");
    return { competition: event.rules.competition };
  };
  return [await buildVerification(file, checkEventFile)];
}

async function buildVerification(
  location: string,
  runChecks: (findings: Findings) => Promise<StoreSummary>,
): Promise<StoreVerification> {
  const findings = new Findings();
  let problem: StoreVerification["problem"] = null;
  let storeSummary: StoreSummary = {};
  try {
    storeSummary = await runChecks(findings);
  } catch (error) {
    if (error instanceof VerificationError) problem = { place: error.location, message: error.message };
    else if (error instanceof CorruptRecordError) problem = { place: error.location, message: error.problem };
    else throw error;
  }
  return {
    location,
    status: problem ? "failed" : findings.cannotCheck.size > 0 ? "incomplete" : "verified",
    problem,
    ...{ competition: null, signer: null, head: null, king: null, ...storeSummary },
    checked: problem ? [] : [...findings.checked],
    not_checked: problem ? ["everything after the first problem"] : [...findings.notChecked],
    cannot_check_here: [...findings.cannotCheck],
    notes: findings.notes,
  };
}
