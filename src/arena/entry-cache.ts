import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { EntrantFault, InputError } from "../base/faults.ts";
import type { Hub } from "../hub/hub.ts";
import { HUGGING_FACE_URL, openHub } from "../hub/open.ts";
import type { Competition } from "../ladder/competition.ts";
import { isUrl } from "../records/reader.ts";
import type { EventSide } from "../records/schemas.ts";

/**
 * Opens the hub to fetch entries from. Without `hubOption`, only Hugging Face and the local hub of the arena that
 * contains the store are used, so that an untrusted `manifestHubUrl` cannot direct requests to an arbitrary host.
 */
export function openEntryHub(storeLocation: string, manifestHubUrl: string | null, hubOption: string | undefined) {
  const hubLocation =
    hubOption ??
    (manifestHubUrl === HUGGING_FACE_URL
      ? manifestHubUrl
      : isUrl(storeLocation)
        ? undefined
        : join(storeLocation, "../.."));
  if (hubLocation && isUrl(hubLocation)) return openHub({ url: hubLocation, directory: "." });
  if (hubLocation && existsSync(join(hubLocation, "local-hub")))
    return openHub({ url: "local", directory: hubLocation, mustExist: true });
  if (hubOption)
    throw new InputError(`--hub must be a hub URL or an arena directory with a local hub, but is ${hubOption}`);
  return undefined;
}

/** An entry's files do not match the record that references it. */
export class EntryMismatchError extends Error {
  override name = "EntryMismatchError";
}

export interface EntrySources {
  competition: Competition;
  hub: Hub | undefined;
  /** Local entry directories, by digest. */
  localDirectories: Map<string, string>;
  scratch: string;
  signal: AbortSignal;
}

/** Fetches and verifies entries by digest, and caches each until `evictAllExcept` evicts it. */
export class EntryCache {
  private readonly sources: EntrySources;
  private readonly verifiedDigests = new Set<string>();

  constructor(sources: EntrySources) {
    this.sources = sources;
  }

  /** Returns the directory of this side's entry, or why it is unavailable. May throw an `EntryMismatchError`. */
  async find(side: EventSide, settings: unknown): Promise<{ dir: string } | { absent: string }> {
    const { competition, hub, localDirectories, scratch } = this.sources;
    const digest = side.weights_sha256;
    const directory = localDirectories.get(digest) ?? join(scratch, digest);
    if (this.verifiedDigests.has(digest)) return { dir: directory };
    try {
      if (!localDirectories.has(digest)) {
        if (!hub) return { absent: "pass its hub with --hub, or its directory with --entry" };
        if (!(await this.downloadEntry(hub, side, settings, directory)))
          return { absent: "its revision was not found on the hub" };
        const actualDigest = await competition.digest(directory);
        if (actualDigest !== digest)
          throw new EntryMismatchError(
            `the digest of ${side.repo} is "${digest}", but the hub's files hash to "${actualDigest}"`,
          );
      }
      await competition.precheck?.(directory, settings);
    } catch (error) {
      if (!(error instanceof EntrantFault)) throw error;
      throw new EntryMismatchError(`${side.repo} played, but should have been refused: ${error.message}`);
    }
    this.verifiedDigests.add(digest);
    return { dir: directory };
  }

  private async downloadEntry(
    hub: Hub,
    { repo, revision, weights_sha256 }: EventSide,
    settings: unknown,
    directory: string,
  ) {
    const { competition, signal } = this.sources;
    const files = await hub.listPublicFiles({ repo, revision }, signal);
    if (files === "not-found") return false;
    const refusal = competition.screen(files, settings, weights_sha256);
    if (refusal) throw new EntrantFault(refusal.refused);
    return (await hub.download({ repo, revision, files, directory, signal })) !== "not-found";
  }

  /** Evicts every entry except `king`, the only one that a later event can reference. */
  async evictAllExcept(king: EventSide | null): Promise<void> {
    for (const digest of this.verifiedDigests) {
      if (digest === king?.weights_sha256) continue;
      this.verifiedDigests.delete(digest);
      await rm(join(this.sources.scratch, digest), { recursive: true, force: true });
    }
  }
}
