import { HarnessFault } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";

export interface Revision {
  /** `owner/name`. */
  repo: string;
  /** A commit: 40 lowercase hex digits. */
  revision: string;
}

export interface HubFile {
  /** Relative and `/`-separated. */
  path: string;
  size: number;
  /** Listed only for Git LFS files. */
  sha256?: string;
}

/** A private, gated, deleted or nonexistent revision: the Hub does not distinguish them. */
export type NotFound = "not-found";

export interface TransferOptions {
  directory: string;
  signal?: AbortSignal | undefined;
  onProgress?: OnProgress | undefined;
}

export interface UploadRequest extends TransferOptions {
  repo: string;
  paths: readonly string[];
  uploaderHotkey?: string | undefined;
}

/** A call that times out throws `HubOutage`. */
export interface Hub {
  readonly kind: "local" | "huggingface";
  /** The publicly visible files of `revision`, sorted by path. Throws `EntrantFault` above 10,000 files. */
  listPublicFiles(revision: Revision, signal?: AbortSignal): Promise<HubFile[] | NotFound>;
  /** Like `listPublicFiles`, but also lists private repositories that the token can read. */
  listFilesAsOwner(revision: Revision, signal?: AbortSignal): Promise<HubFile[] | NotFound>;
  /** The hotkey that the uploader recorded in `revision`, if any. No other hotkey may commit that revision. */
  getUploaderHotkey(revision: Revision, signal?: AbortSignal): Promise<string | undefined>;
  /** Throws `HubOutage` unless some other repository is visible, which confirms that a `NotFound` is genuine. */
  probe(signal?: AbortSignal): Promise<void>;
  /**
   * Whether the LFS objects among `files`, the revision's public listing, can still be downloaded: a deleted object
   * stays listed. Requests one byte of each of the 32 largest.
   */
  probeObjects(
    request: Revision & { files: readonly HubFile[] },
    signal?: AbortSignal,
  ): Promise<"available" | NotFound>;
  /**
   * Downloads `files` into `directory`, and returns each with the SHA-256 of the received bytes. Throws `EntrantFault`
   * for an unsafe path, or for a file that is received twice with the same wrong digest.
   */
  download(
    request: Revision & TransferOptions & { files: readonly HubFile[] },
  ): Promise<Required<HubFile>[] | NotFound>;
  /**
   * Replaces the repository's files with `paths` under `directory`, and returns the revision: the existing one if its
   * files and `uploaderHotkey` already match. Creates the repository as private if it does not exist.
   */
  upload(request: UploadRequest): Promise<string>;
  /** The visibility of a repository that the token owns. */
  getVisibility(repo: string): Promise<"public" | "private" | "absent">;
  publish(repo: string): Promise<void>;
}

export type OutageReason = "rate-limit" | "server" | "network" | "token";

/** The Hub, the network or the token failed. This implies nothing about any repository. */
export class HubOutage extends HarnessFault {
  override name = "HubOutage";
  readonly reason: OutageReason;
  /** The delay that the Hub's response requested. */
  readonly retryAfterMs: number | undefined;

  constructor(reason: OutageReason, message: string, retryAfterMs?: number) {
    super(message);
    this.reason = reason;
    this.retryAfterMs = retryAfterMs;
  }
}

/** The local hub's directory, or a file in it, is missing or unreadable. The fault is in the operator's own storage. */
export class LocalStorageOutage extends HubOutage {
  constructor(message: string) {
    super("server", message);
  }
}
