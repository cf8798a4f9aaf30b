import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { Random } from "../../src/tensor/random.ts";
import { runTiltyard } from "./launch.ts";

export const ONE_UNIT_ARENA = '[vector]\ntasks = ["drop_ball"]\nruns_per_task = 1\nsubmissions_per_hotkey = 9\n';

// The seed differs on every run, so that no command can be tuned to the text.
const random = new Random(Date.now());
const words = Array.from({ length: 20_000 }, () =>
  Array.from({ length: 2 + random.nextInt(7) }, () => "etaoinshrdlucmfw"[random.nextInt(16)]).join(""),
);
const sampleWord = () => words[Math.floor(words.length ** random.next()) - 1];

/** Generates synthetic words with Zipf-distributed frequencies. A line is about 75 bytes. */
export const generateText = (lineCount: number) =>
  Array.from({ length: lineCount }, () => `${Array.from({ length: 12 }, sampleWord).join(" ")}.\n`).join("");

export function writeInputFile(path: string, content: string | Uint8Array): void {
  mkdirSync(join(path, ".."), { recursive: true });
  writeFileSync(path, content);
}

export async function writeInputs(cwd: string, scale: number): Promise<void> {
  for (let index = 0; index < 20 * scale; index++) writeInputFile(join(cwd, `texts/${index}.txt`), generateText(700));
  for (let index = 0; index < 2 * scale; index++)
    writeInputFile(join(cwd, `class/student ${index}/model.safetensors`), createRandomWeights(index));
  writeInputFile(join(cwd, "arena/tiltyard.toml"), ONE_UNIT_ARENA);
  await runTiltyard("miner new babylm ngram --recipe ngram", cwd);
  for (const name of ["early", "best"]) await runTiltyard(`miner new vector ${name} --checkpoint ${name}`, cwd);
}
