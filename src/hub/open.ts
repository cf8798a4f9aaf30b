import { InputError } from "../base/faults.ts";
import type { Hub } from "./hub.ts";

export const HUGGING_FACE_URL = "https://huggingface.co";

export interface HubOptions {
  /** `local`, or the URL of the Hugging Face Hub or a compatible server. */
  url: string;
  /** The arena's directory, which contains the local hub. */
  directory: string;
  /** True if the arena's state shows that its local hub was in use, so that a missing one is an outage. */
  mustExist?: boolean | undefined;
  token?: string | undefined;
  timeoutMs?: number | undefined;
}

export async function openHub({ url, directory, mustExist, token, timeoutMs }: HubOptions): Promise<Hub> {
  if (url === "local") return (await import("./local.ts")).openLocalHub({ directory, mustExist });
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new InputError(`the hub must be "local" or a URL such as ${HUGGING_FACE_URL}`);
  const { username, password } = new URL(url);
  if (username || password)
    throw new InputError("the hub's URL must not contain a user name or password; put the token in HF_TOKEN");
  return (await import("./huggingface.ts")).openHuggingFace({ url, token, timeoutMs });
}
