import type { Config } from "../config.ts";
import { PACKAGE_VERSION } from "../version.ts";

/** What the validator's blob server sends to a worker that connects. */
export interface Handshake {
  /** The PostgreSQL schema of the arena's job queue. */
  schema: string;
  competitions: string[];
}

/**
 * Returns the tags that a worker must offer to receive this arena's jobs. Another release might produce different
 * outcomes, and an entry would be blamed for a sandbox that lacks `sandbox.runtime`.
 */
export function getCompatibilityTags({ sandbox }: Config, isSandboxed = true): string[] {
  const releaseTag = `tiltyard-${PACKAGE_VERSION}`;
  return sandbox.runtime && isSandboxed ? [releaseTag, "runtime"] : [releaseTag];
}
