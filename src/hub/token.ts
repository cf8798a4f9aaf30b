import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { getErrorMessage, hasErrorCode, InputError } from "../base/faults.ts";
import { HUGGING_FACE_URL } from "./open.ts";

/**
 * Finds the token for `hubUrl` in the official client's order: the environment, then the file of `hf auth login`. The
 * file is read only for Hugging Face or `HF_ENDPOINT`, since an arena's config may name anyone's server.
 */
export function findHubToken(hubUrl: string): string | undefined {
  const { HF_TOKEN, HUGGING_FACE_HUB_TOKEN, HF_ENDPOINT = "" } = process.env;
  const tokenFromEnv = (HF_TOKEN || HUGGING_FACE_HUB_TOKEN)?.trim();
  if (tokenFromEnv) return tokenFromEnv;
  const origin = URL.parse(hubUrl)?.origin;
  if (!origin || ![HUGGING_FACE_URL, URL.parse(HF_ENDPOINT)?.origin].includes(origin)) return undefined;
  const tokenPath = getTokenPath();
  try {
    return readFileSync(tokenPath, "utf8").trim() || undefined;
  } catch (error) {
    if (hasErrorCode(error, "ENOENT", "ENOTDIR")) return undefined;
    throw new InputError(`cannot read the Hugging Face token in ${tokenPath}: ${getErrorMessage(error)}`);
  }
}

function getTokenPath(): string {
  const { HF_TOKEN_PATH, HF_HOME, XDG_CACHE_HOME } = process.env;
  const path = HF_TOKEN_PATH || join(HF_HOME || join(XDG_CACHE_HOME || "~/.cache", "huggingface"), "token");
  return path.replace(/^~(?=$|[/\\])/, homedir);
}
