// Ablates the inference-time settings of a trained neural entry, and measures the loss with other line endings.
// Usage: node bench/neural-parts.ts TRAINED_DIR DOCUMENTS.jsonl [DOCUMENT_COUNT]

import { loadNeural } from "../src/lm/neural/inference/language-model.ts";
import { SETTINGS, type Settings } from "../src/lm/neural/settings.ts";
import { retainFreedMemory } from "../src/tensor/index.ts";
import { useEngine } from "../src/toolchain/engine.ts";
import { computeTotalBits, countUtf8Bytes, getCpuMs, readTexts } from "./lm/measure.ts";

await useEngine();
retainFreedMemory();
const [trainedDirectory, documentsPath, documentCount] = process.argv.slice(2) as [string, string, string?];
const allTexts = readTexts(documentsPath);
const stride = Math.ceil(allTexts.length / Number(documentCount ?? allTexts.length));
const texts = allTexts.filter((_, index) => index % stride === 0);
const byteCount = countUtf8Bytes(texts);
console.log(`${texts.length} documents, ${byteCount} bytes. Bits per original byte, difference, KB per CPU second:`);

const CASES: [string, Partial<Settings>, string?][] = [
  ["all enabled", {}],
  ["a space ending every line (target: under +0.03)", {}, " \n"],
  ["CRLF", {}, "\r\n"],
  ["no gate: fixed weights", { gate: false }],
  ["no adaptation", { adaptation: false }],
  ["no adaptation, no overlap", { adaptation: false, slidingWindow: false }],
  ["no mixer", { mixer: false }],
];
let referenceBitsPerByte: number | undefined;
for (const [name, overrides, lineEnding = "\n"] of CASES) {
  await using model = await loadNeural(trainedDirectory, { ...SETTINGS, ...overrides });
  const startMs = getCpuMs();
  const caseBitsPerByte =
    (await computeTotalBits(
      model,
      texts.map((text) => text.replaceAll("\n", lineEnding)),
    )) / byteCount;
  referenceBitsPerByte ??= caseBitsPerByte;
  console.log(
    `${caseBitsPerByte.toFixed(4)}  +${(caseBitsPerByte - referenceBitsPerByte).toFixed(4)}  ${(byteCount / (getCpuMs() - startMs)).toFixed(1).padStart(5)}  ${name}`,
  );
}
