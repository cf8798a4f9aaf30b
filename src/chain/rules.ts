import { InputError } from "../base/faults.ts";
import { type ChainCommitment, ChainRejection, type Metagraph, type RegistrationId } from "./chain.ts";

/** The capacity of one `BigRaw` field. */
const MAX_COMMITMENT_BYTES = 512;

export function encodeCommitment(text: string): Uint8Array {
  const bytes = new TextEncoder().encode(text);
  if (bytes.length > 0 && bytes.length <= MAX_COMMITMENT_BYTES) return bytes;
  throw new InputError(`the commitment has ${bytes.length} bytes; expected 1 to ${MAX_COMMITMENT_BYTES}`);
}

export function compareCommitments(a: ChainCommitment, b: ChainCommitment): number {
  return a.block - b.block || (a.hotkey < b.hotkey ? -1 : 1);
}

export function createMetagraph(
  neurons: { hotkey: string; uid: number; registration: RegistrationId }[],
  owner: string | undefined,
): Metagraph {
  const sortedNeurons = neurons.toSorted((a, b) => a.uid - b.uid);
  return {
    uids: new Map(sortedNeurons.map(({ hotkey, uid }) => [hotkey, uid])),
    registrationsByHotkey: new Map(sortedNeurons.map(({ hotkey, registration }) => [hotkey, registration])),
    hotkeysByRegistration: new Map(sortedNeurons.map(({ hotkey, registration }) => [registration, hotkey])),
    owner,
  };
}

/**
 * The hotkey that now has `registration`. If that registration is unknown or has ended, `hotkey` itself, provided that
 * it has a UID: it may have registered again, or the subnet's owner may have trimmed the UIDs, which renumbers them.
 */
export function findCurrentHotkey(
  metagraph: Metagraph,
  { hotkey, registration }: { hotkey: string; registration?: RegistrationId | null | undefined },
): string | undefined {
  const currentHotkey = registration ? metagraph.hotkeysByRegistration.get(registration) : undefined;
  return currentHotkey ?? (metagraph.uids.has(hotkey) ? hotkey : undefined);
}

/** The first block that accepts weights. Subtensor exempts a hotkey whose last update is block 0. */
export function computeNextWeightsBlock(lastUpdateBlock: number, rateLimitBlocks: number): number {
  return lastUpdateBlock === 0 ? 0 : lastUpdateBlock + rateLimitBlocks;
}

/** Messages for Subtensor's error names. */
const REJECTION_MESSAGES: Record<string, string> = {
  AccountNotAllowedCommit: "has no UID on this subnet; register it first",
  HotKeyNotRegisteredInSubNet: "has no UID on this subnet; register it first",
  SpaceLimitExceeded: "exceeded this epoch's commitment space limit; try again in the next epoch",
  NeuronNoValidatorPermit: "has no validator permit on this subnet; it needs more stake",
  NotEnoughStakeToSetWeights: "has insufficient stake to set weights",
  HotKeyAlreadyRegisteredInSubNet: "already has a UID on this subnet",
  RateLimitExceeded: "exceeded the chain's rate limit; try again later",
  InvalidRevealRound: "timelocked weights to a drand round that has passed; check this machine's clock",
  UidVecContainInvalidOne: "assigned weight to a UID that this subnet does not have",
  WeightVecLengthIsLow: "assigned weight to fewer UIDs than this subnet's MinAllowedWeights",
};

/** The transaction pool reports `Custom` codes (Subtensor's `CustomTransactionError`) in place of error names. */
const POOL_ERROR_NAMES: Record<string, string> = {
  "Custom 1": "NotEnoughStakeToSetWeights",
  "Custom 6": "RateLimitExceeded",
  "Custom 10": "HotKeyNotRegisteredInSubNet",
  "Custom 15": "InvalidRevealRound",
  "Custom 19": "HotKeyNotRegisteredInSubNet",
  "Custom 30": "CommittingWeightsTooFast",
};

export function isRateLimitRejection(error: unknown): boolean {
  const codes = ["RateLimitExceeded", "SettingWeightsTooFast", "CommittingWeightsTooFast"];
  return error instanceof ChainRejection && codes.includes(error.code);
}

export function createRejection(reportedCode: string, hotkey: string): ChainRejection {
  const code = POOL_ERROR_NAMES[reportedCode] ?? reportedCode;
  return new ChainRejection(code, `hotkey ${hotkey} ${REJECTION_MESSAGES[code] ?? "was rejected by the chain"}`);
}
