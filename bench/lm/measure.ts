import { readFileSync } from "node:fs";
import type { LanguageModel } from "../../src/lm/server.ts";
import { sum, sumBy } from "../../src/lm/sum.ts";

export function readTexts(path: string): string[] {
  return readFileSync(path, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).text);
}

/** The total negative log-likelihood of `texts`, in bits. */
export async function computeTotalBits(model: LanguageModel, texts: string[]): Promise<number> {
  const scores = await Promise.all(texts.map((text) => model.score(Buffer.from(text))));
  return -sum(scores.flatMap(({ logprobs }) => Array.from(logprobs))) / Math.LN2;
}

export function countUtf8Bytes(texts: string[]): number {
  return sumBy(texts, (text) => Buffer.byteLength(text));
}

export async function computeBitsPerByte(model: LanguageModel, texts: string[]): Promise<number> {
  return (await computeTotalBits(model, texts)) / countUtf8Bytes(texts);
}

export function getCpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
