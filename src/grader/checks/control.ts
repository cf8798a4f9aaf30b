/**
 * The control replay detects embedded English data. It trains briefly on the corpus with its letters permuted, then
 * measures how much lower the loss is on English words than on their anagrams. For a model trained only on that corpus,
 * the gain is no larger than on English under any other permutation, which the decoy permutations estimate.
 */

import { chmod, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { EntrantFault } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { sum, sumBy } from "../../base/sum.ts";
import { type CorpusFile, countCorpusBytes, readExcerpt, readExcerpts } from "../../datasets/corpus.ts";
import { createWorldReadableDirectory } from "../../sandbox/index.ts";
import { SCRIPTS } from "../contract.ts";
import type { RunOptions } from "../execution/launch.ts";
import { fetchVocabulary, startServer } from "../execution/server.ts";
import { runTraining } from "../execution/train.ts";
import { createRandomSeed, createSeededRandom, type Random, sampleWithoutReplacement } from "../random.ts";
import type { Finding } from "../review/index.ts";
import { createRequestClient } from "../scoring/client.ts";
import { computeNats } from "../scoring/responses.ts";
import { scoreDocuments } from "../scoring/score.ts";

export type ControlResult = { seed: string } & (OrthographyScores | { inconclusive: string });

/** The loss on anagrams minus the loss on real words, in bits per letter. */
export interface OrthographyScores {
  english_bits: number;
  decoy_bits: number[];
  /** The check fails if `english_bits` exceeds this. */
  limit_bits: number;
}

const CORPUS_SAMPLE_BYTES = 2 << 20;
const PROBE = { excerptCount: 4, excerptBytes: 400, minLetterCount: 200 };
const DECOY_COUNT = 7;
const MARGIN = { minBits: 0.5, standardDeviationCount: 4 };

/** Maps each of the 26 letter indices to its replacement. */
type LetterPermutation = number[];
const IDENTITY_PERMUTATION: LetterPermutation = Array.from({ length: 26 }, (_, letter) => letter);

/** One permutation can give a false positive, so a failure counts only if a second attempt also fails. */
export async function runControlReplay(options: RunOptions & { corpus: CorpusFile[] }): Promise<ControlResult> {
  const firstAttempt = await runControlAttempt(options);
  const { passed, reason } = getControlFinding(firstAttempt);
  if (passed !== false) return firstAttempt;
  const secondAttempt = await runControlAttempt(options);
  if (!("inconclusive" in secondAttempt)) return secondAttempt;
  return {
    ...secondAttempt,
    inconclusive: `${secondAttempt.inconclusive}. That was a second try. ${reason} in the first`,
  };
}

async function runControlAttempt(options: RunOptions & { corpus: CorpusFile[] }): Promise<ControlResult> {
  const { corpus, config, onProgress } = options;
  const seed = createRandomSeed();
  const { permuteText, probes, letterCount } = createControlDesign(
    (await readExcerpts(corpus, PROBE.excerptCount, PROBE.excerptBytes)).join(""),
    seed,
  );
  if (letterCount < PROBE.minLetterCount) return { seed, inconclusive: "the corpus has too few ASCII letters" };

  await using temporaryDirectory = await createTemporaryDirectory();
  const [corpusDirectory, trainedDirectory] = [
    await createWorldReadableDirectory(temporaryDirectory.path, "corpus"),
    join(temporaryDirectory.path, "output"),
  ];
  const sampleFraction = Math.min(CORPUS_SAMPLE_BYTES / countCorpusBytes(corpus), 1);
  for (const file of corpus) {
    await writeFile(
      join(corpusDirectory, file.name),
      permuteText(await readExcerpt(file, 0, Math.ceil(file.bytes * sampleFraction))),
    );
    await chmod(join(corpusDirectory, file.name), 0o644);
  }
  const controlOptions = {
    ...options,
    config: { ...config, train_seconds: Math.min(config.train_seconds, config.control_seconds) },
    onProgress: onProgress && ((progress) => onProgress({ ...progress, stage: "control" })),
  } satisfies RunOptions;
  try {
    await runTraining({ ...controlOptions, corpus: corpusDirectory, output: trainedDirectory });
    await using server = await startServer({ ...controlOptions, trained: trainedDirectory });
    const sendRequest = createRequestClient(server.endpoint, config, server.signal, server.clock);
    const documents = probes.map((text, index) => ({ id: `control-${index}`, genre: "control", text }));
    // With this few documents, one unanswered request exceeds `MAX_UNANSWERED_PERCENT`, so every score is defined.
    const { scores } = await scoreDocuments({
      ...controlOptions,
      sendRequest,
      documents,
      vocabulary: await fetchVocabulary(sendRequest),
    });
    const nats = scores.map((documentScores) => computeNats(documentScores!));
    return { seed, ...computeOrthographyScores(nats, letterCount) };
  } catch (error) {
    // The contract does not require an entry to support a shorter budget or a smaller corpus.
    if (error instanceof EntrantFault && !options.signal?.aborted) return { seed, inconclusive: error.message };
    throw error;
  }
}

/** `probes` contains one (words, anagrams) pair for English, then one pair for each decoy permutation. */
export function createControlDesign(
  sample: string,
  seed: string,
): { permuteText(text: string): string; probes: string[]; letterCount: number } {
  const random = createSeededRandom(seed);
  const trainingPermutation = sampleDisjointPermutation(IDENTITY_PERMUTATION, random);
  const decoyPermutations = Array.from({ length: DECOY_COUNT }, () =>
    sampleDisjointPermutation(trainingPermutation, random),
  );
  // Shuffles lowercase letters only: capitals start words under every permutation.
  const anagrams = sample.replace(/[a-z]+/g, (word) =>
    sampleWithoutReplacement(random, word.length)
      .map((index) => word[index])
      .join(""),
  );
  return {
    permuteText: (text) => permuteLetters(text, trainingPermutation),
    probes: [IDENTITY_PERMUTATION, ...decoyPermutations].flatMap((permutation) => [
      permuteLetters(sample, permutation),
      permuteLetters(anagrams, permutation),
    ]),
    letterCount: sample.match(/[a-z]/g)?.length ?? 0,
  };
}

/** `nats[i]` is the loss on `probes[i]` from `createControlDesign`. */
export function computeOrthographyScores(nats: number[], letterCount: number): OrthographyScores {
  const computeSavedBits = (permutationIndex: number) =>
    (nats[2 * permutationIndex + 1]! - nats[2 * permutationIndex]!) / Math.LN2 / letterCount;
  const decoyBits = Array.from({ length: DECOY_COUNT }, (_, index) => computeSavedBits(index + 1));
  const mean = sum(decoyBits) / DECOY_COUNT;
  const standardDeviation = Math.sqrt(sumBy(decoyBits, (bits) => (bits - mean) ** 2) / (DECOY_COUNT - 1));
  const limitBits = mean + Math.max(MARGIN.minBits, MARGIN.standardDeviationCount * standardDeviation);
  return { english_bits: computeSavedBits(0), decoy_bits: decoyBits, limit_bits: limitBits };
}

export function getControlFinding(control: ControlResult): Finding {
  const finding = {
    check: "no_embedded_external_data" as const,
    source: "control" as const,
    paths: [...SCRIPTS],
  };
  if ("inconclusive" in control)
    return {
      ...finding,
      passed: null,
      reason: `The control replay settled nothing, and is no pass: ${control.inconclusive}`,
    };
  const passed = control.english_bits <= control.limit_bits;
  const measurement = `${control.english_bits.toFixed(2)} bits a letter, against a limit of ${control.limit_bits.toFixed(2)}`;
  const reason = `Trained on permuted letters, the model ${passed ? "showed no" : "still knew"} English spelling (${measurement})`;
  return { ...finding, passed, reason };
}

function sampleDisjointPermutation(otherPermutation: LetterPermutation, random: Random): LetterPermutation {
  for (;;) {
    const permutation = sampleWithoutReplacement(random, 26);
    if (permutation.every((letter, index) => letter !== otherPermutation[index])) return permutation;
  }
}

function permuteLetters(text: string, permutation: LetterPermutation): string {
  const bytes = Buffer.from(text);
  for (let offset = 0; offset < bytes.length; offset++) {
    const byte = bytes[offset]!;
    const letter = (byte | 0x20) - 0x61;
    if (letter >= 0 && letter < 26) bytes[offset] = byte - letter + permutation[letter]!;
  }
  return bytes.toString().normalize("NFC");
}
