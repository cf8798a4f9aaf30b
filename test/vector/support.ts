import { BlobStore } from "../../src/blobs/store.ts";
import { vectorRules } from "../../src/competitions/vector/rules.ts";
import { createTestDirectory } from "../support/index.ts";

export function createJobContext(settings = {}) {
  return {
    settings: vectorRules.settings.parse(settings),
    blobs: new BlobStore(createTestDirectory()),
    scratch: createTestDirectory(),
    signal: new AbortController().signal,
    onProgress() {},
  };
}

export const dealTestUnits = (settings, round = 0) =>
  vectorRules.deal({ duelId: "a test", entropy: null, round }, settings);
