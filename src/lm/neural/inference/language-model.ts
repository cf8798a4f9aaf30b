import { loadMixer } from "../../mixer/model/model.ts";
import { selectThreadByPrefix } from "../../prefix-cache.ts";
import type { LanguageModel } from "../../server.ts";
import { selectThreadByLoad } from "../../threads.ts";
import { loadIndex } from "../model/checkpoint.ts";
import { PaddedVocabulary } from "../model/line-endings.ts";
import { Vocabulary } from "../model/vocabulary.ts";
import { SETTINGS, type Settings } from "../settings.ts";
import { startScorerThreads } from "./scorer-pool.ts";

/** Resolves once every thread has loaded the networks. */
export async function loadNeural(
  directory: string,
  settings: Settings = SETTINGS,
): Promise<LanguageModel & AsyncDisposable> {
  const { description } = loadIndex(directory);
  const vocabulary = new PaddedVocabulary(new Vocabulary(description.tokenStrings));
  const inferenceOptions = {
    stride: settings.slidingWindow ? description.inferenceOptions.stride : description.shape.context,
    adaptationRate: settings.adaptation ? description.inferenceOptions.adaptationRate : 0,
  };
  const mixer = description.hasMixer && settings.mixer ? loadMixer(directory) : undefined;
  const threads = startScorerThreads({ directory, mixer, useGate: settings.gate });
  await Promise.all(threads.map((thread) => thread.run("score", [0], inferenceOptions)));
  return {
    vocabulary: vocabulary.bytes,
    async score(text) {
      const tokens = vocabulary.encode(text);
      return {
        tokens,
        logprobs: vocabulary.score(
          tokens,
          await selectThreadByLoad(threads).run("score", vocabulary.toBaseTokens(tokens), inferenceOptions),
        ),
      };
    },
    async dist(prefix) {
      return vocabulary.dist(
        prefix,
        await selectThreadByPrefix(prefix, threads).run("dist", vocabulary.toBaseTokens(prefix), inferenceOptions),
      );
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(threads.map((thread) => thread.stop()));
    },
  };
}
