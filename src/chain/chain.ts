import { HarnessFault, InputError } from "../base/faults.ts";

export interface Block {
  number: number;
  /** `0x` and 64 lowercase hex digits. */
  hash: string;
}

/** The chain stores one commitment per hotkey; a new one overwrites `text` and `block`. */
export interface ChainCommitment {
  hotkey: string;
  block: number;
  text: string;
}

export interface CommitmentSnapshot {
  head: Block;
  commitments: readonly ChainCommitment[];
}

/**
 * Identifies one registration on the subnet. A hotkey swap preserves it, and a reassigned UID gets a new one. Opaque: on
 * Subtensor it is `<UID>@<BlockAtRegistration>`.
 */
export type RegistrationId = string;

export interface Metagraph {
  uids: ReadonlyMap<string, number>;
  registrationsByHotkey: ReadonlyMap<string, RegistrationId>;
  hotkeysByRegistration: ReadonlyMap<RegistrationId, string>;
  /** The subnet owner's hotkey, which may have no UID. */
  owner: string | undefined;
}

/** The secret key is captured in a closure, so logging or serialising a signer cannot expose it. */
export interface Signer {
  /** SS58. */
  readonly address: string;
  readonly scheme: "sr25519" | "ed25519";
  /** 64 bytes, always the same for the same message. */
  sign(message: Uint8Array): Uint8Array;
}

/** Identifies a btcli hotkey file: `<path>/<name>/hotkeys/<hotkey>`. */
export interface Wallet {
  name?: string | undefined;
  hotkey?: string | undefined;
  path?: string | undefined;
}

/** Maps UID to weight as the chain stores it: the maximum is 65,535 and zeros are omitted. */
export type ChainWeights = ReadonlyMap<number, number>;

export type WeightsOutcome =
  | { outcome: "set"; block: number }
  /** Timelocked. A failed reveal reports no error, so read the weights back after `revealBlock`. */
  | { outcome: "pending-reveal"; block: number; revealBlock: number }
  /** Nothing was changed. */
  | { outcome: "rate-limited"; retryBlock: number };

export interface WeightsState {
  /** The block in which the hotkey last set or timelocked weights, or registered. */
  lastUpdateBlock: number;
  weights: ChainWeights;
}

/** One subnet of a chain. Reads use the finalized head. A call that times out throws `ChainOutage`. */
export interface Chain extends AsyncDisposable {
  /** A local chain is free; on a public one, a commitment spends a hotkey whose registration was paid for. */
  readonly kind: "local" | "public";
  /** The hash of block 0, which identifies the chain whichever node or directory serves it. */
  getGenesisHash(): Promise<string>;
  getHead(): Promise<Block>;
  /** Undefined if `blockNumber` exceeds the finalized head. */
  getBlockHash(blockNumber: number): Promise<string | undefined>;
  /**
   * A finalized block's timestamp. If the node has pruned the block's state, the start of its slot, which is less than
   * one slot earlier and never later. Throws `ChainOutage` if the node lacks the header too.
   */
  getBlockTime(blockNumber: number): Promise<Date>;
  /**
   * Waits until the finalized head exceeds `blockNumber`, with no overall timeout while the chain responds. The local
   * chain appends the missing blocks.
   */
  waitForHeadAfter(blockNumber: number, signal?: AbortSignal): Promise<Block>;
  /** Every text commitment, sorted by block and then hotkey. Cached, so polling is cheap. */
  listCommitments(): Promise<CommitmentSnapshot>;
  getCommitment(hotkey: string): Promise<ChainCommitment | undefined>;
  /**
   * The registration that made `commitment`, even if its hotkey was swapped since. If the node has pruned that block's
   * state, the hotkey's present registration, which is undefined if it has no UID.
   */
  getCommitmentRegistration(commitment: Pick<ChainCommitment, "hotkey" | "block">): Promise<RegistrationId | undefined>;
  getMetagraph(): Promise<Metagraph>;
  /** Reads a btcli wallet. The local chain instead derives the hotkey, and registers it on first use. */
  loadSigner(wallet: Wallet): Promise<Signer>;
  /** Resolves once the commitment is on the chain. Throws `ChainRejection` for a hotkey without a UID. */
  commit(signer: Signer, text: string): Promise<ChainCommitment>;
  /** `shares` maps UID to share, at any scale. The weights are timelocked if the subnet enables commit-reveal. */
  setWeights(signer: Signer, shares: ReadonlyMap<number, number>): Promise<WeightsOutcome>;
  /** Undefined for a hotkey without a UID. Compare `weights` with `toChainWeights(shares)`. */
  getWeights(hotkey: string): Promise<WeightsState | undefined>;
}

/** The node did not respond. A submitted extrinsic may still have been included: read the state before resubmitting. */
export class ChainOutage extends HarnessFault {
  override name = "ChainOutage";
}

/** The runtime lacks a call or storage item that this release uses, or has changed its type. Retrying cannot help. */
export class IncompatibleRuntimeError extends InputError {
  override name = "IncompatibleRuntimeError";
}

/** The chain rejected a call. `code` is Subtensor's error name, such as `AccountNotAllowedCommit`. */
export class ChainRejection extends HarnessFault {
  override name = "ChainRejection";
  readonly code: string;

  constructor(code: string, message: string) {
    super(`${message} (${code})`);
    this.code = code;
  }
}
