import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { HUGGING_FACE_URL } from "../../src/hub/open.ts";
import { findHubToken } from "../../src/hub/token.ts";
import { createTestDirectory } from "../support/index.ts";

const VARIABLES = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HOME", "XDG_CACHE_HOME", "HF_ENDPOINT"];

beforeEach(() => {
  for (const name of VARIABLES) vi.stubEnv(name, undefined);
});
afterEach(() => vi.unstubAllEnvs());

function createHomeDirectory(files) {
  const directory = createTestDirectory(files);
  vi.stubEnv("HOME", directory);
  return directory;
}

test("searches in the official client's order", () => {
  const homeDirectory = createHomeDirectory({
    ".cache/huggingface/token": "hf_default\r\n",
    "xdg/huggingface/token": "hf_xdg",
    "hf/token": "hf_home",
    "token-file": "hf_path",
  });
  expect(findHubToken(HUGGING_FACE_URL)).toBe("hf_default");
  for (const [name, value, expected] of [
    ["HF_TOKEN", "", "hf_default"],
    ["XDG_CACHE_HOME", join(homeDirectory, "xdg"), "hf_xdg"],
    ["HF_HOME", "~/hf", "hf_home"],
    ["HF_TOKEN_PATH", join(homeDirectory, "token-file"), "hf_path"],
    ["HUGGING_FACE_HUB_TOKEN", "hf_legacy", "hf_legacy"],
    ["HF_TOKEN", "hf_env\n", "hf_env"],
  ]) {
    vi.stubEnv(name, value);
    expect(findHubToken(HUGGING_FACE_URL)).toBe(expected);
  }
});

test("returns the login token only for Hugging Face or HF_ENDPOINT", () => {
  createHomeDirectory({ ".cache/huggingface/token": "hf_default" });
  expect(["local", "https://hub.example", "http://huggingface.co"].filter(findHubToken)).toEqual([]);
  vi.stubEnv("HF_ENDPOINT", "https://hub.example/");
  expect(findHubToken("https://hub.example")).toBe("hf_default");
});

test("returns undefined without a token file, and names one that cannot be read", () => {
  vi.stubEnv("HF_HOME", createHomeDirectory({ "directory/file": "" }));
  expect(findHubToken(HUGGING_FACE_URL)).toBeUndefined();
  vi.stubEnv("HF_TOKEN_PATH", "~/directory");
  expect(() => findHubToken(HUGGING_FACE_URL)).toThrow(/cannot read the Hugging Face token in .*directory/);
});
