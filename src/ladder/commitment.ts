import { InputError } from "../base/faults.ts";

/** Encoded on the chain as `<competition>:<owner>/<name>@<commit>.<digest>`. */
export interface Commitment {
  competition: string;
  repo: string;
  /** 40 hex digits. */
  revision: string;
  /** 64 hex digits. */
  digest: string;
}

const MAX_COMMITMENT_BYTES = 128;

const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]*";
const REPO_PATTERN = new RegExp(`^${NAME_PATTERN}/${NAME_PATTERN}$`);
const COMMITMENT_PATTERN = new RegExp(
  `^([a-z][a-z0-9-]*):(${NAME_PATTERN}/${NAME_PATTERN})@([\\w-]{27})\\.([\\w-]{43})$`,
);
/** The separators and the two encoded hashes. */
const FIXED_BYTES = 3 + 27 + 43;

/** Returns undefined unless `text`, after trimming, is a canonically encoded commitment. */
export function parseCommitment(text: string): Commitment | undefined {
  if (Buffer.byteLength(text) > MAX_COMMITMENT_BYTES) return undefined;
  const match = COMMITMENT_PATTERN.exec(text.trim());
  if (!match) return undefined;
  const toHex = (encoded: string) => Buffer.from(encoded, "base64url").toString("hex");
  const commitment = { competition: match[1]!, repo: match[2]!, revision: toHex(match[3]!), digest: toHex(match[4]!) };
  // The last base64url character of each hash has unused bits, so only the canonical encoding is accepted.
  return formatCommitment(commitment) === match[0] ? commitment : undefined;
}

export function formatCommitment({ competition, repo, revision, digest }: Commitment): string {
  checkCommittable(competition, repo);
  if (!/^[0-9a-f]{40}$/i.test(revision)) throw new InputError(`the revision must be 40 hex digits, not "${revision}"`);
  if (!/^[0-9a-f]{64}$/i.test(digest)) throw new InputError(`the digest must be 64 hex digits, not "${digest}"`);
  const toBase64Url = (hex: string) => Buffer.from(hex, "hex").toString("base64url");
  return `${competition}:${repo}@${toBase64Url(revision)}.${toBase64Url(digest)}`;
}

/** Throws unless `repo` is valid and fits in a commitment. Call it before uploading. */
export function checkCommittable(competition: string, repo: string): void {
  if (!REPO_PATTERN.test(repo)) {
    throw new InputError(
      `the repository must be OWNER/NAME, each of letters, digits, ".", "_" and "-" and starting with a letter or digit, not "${repo}"`,
    );
  }
  const maxRepoLength = MAX_COMMITMENT_BYTES - FIXED_BYTES - competition.length;
  if (repo.length > maxRepoLength)
    throw new InputError(
      `repository "${repo}" has ${repo.length} characters, exceeding the limit of ${maxRepoLength} in a commitment; use a shorter name`,
    );
}
