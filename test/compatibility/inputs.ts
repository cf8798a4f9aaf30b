// Deterministic text, configuration and entries for the fixture and the scenarios.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";

const WORDS = `the a one every small large quiet early river garden window market teacher farmer letter morning
  opens carries follows finds paints counts under beside after before and then`.split(/\s+/);

/** Lines of 12 pseudorandom words. */
export function generateText(seed, lineCount) {
  const generateLine = (_, lineIndex) => {
    const bytes = createHash("sha256").update(`${seed}/${lineIndex}`).digest().subarray(0, 12);
    return `${Array.from(bytes, (byte) => WORDS[byte % WORDS.length]).join(" ")}\n`;
  };
  return Array.from({ length: lineCount }, generateLine).join("");
}

export function generateDocuments(prefix, documentCount) {
  const generateDocument = (_, index) => {
    const id = `${prefix}-${index}`;
    return `${JSON.stringify({ id, genre: index % 2 ? "odd" : "even", text: generateText(id, 2) })}\n`;
  };
  return Array.from({ length: documentCount }, generateDocument).join("");
}

export function writeBabylmData(driver, directory) {
  driver.writeFile(`${directory}/corpus/words.train.txt`, generateText("corpus", 100));
  driver.writeFile(`${directory}/pool.jsonl`, generateDocuments("pool", 4));
  driver.writeFile(`${directory}/public.jsonl`, generateDocuments("public", 2));
}

export const GRADER_CONFIG = {
  control_seconds: 0,
  audit_positions: 20,
  audit_total_positions: 20,
  causal_documents: 2,
  swapped_documents: 2,
  rescored_documents: 2,
};

/** No challenger can lead by the vector `margin`, so the statuses do not depend on the seed. */
export const ARENA_CONFIG = `[validator]
metrics_port = 0

[work]
threads = 1

[vector]
tasks = ["press_button"]
runs_per_task = 2
margin = 101

[babylm]
corpus = "data/corpus"
documents = "data/pool.jsonl"
public_documents = "data/public.jsonl"
train_seconds = 600
review = false

[babylm.grader]
${Object.entries(GRADER_CONFIG)
  .map(([key, value]) => `${key} = ${value}`)
  .join("\n")}
`;

/** The shipped `best` checkpoint with the low byte of its first value XORed with `variant`, for a distinct digest. */
export function createWeights(checkout, variant) {
  const bytes = readFileSync(join(checkout, "assets/checkpoints/best/model.safetensors"));
  bytes[8 + bytes.readUInt32LE(0)] ^= variant;
  return bytes;
}

export function writeVectorEntry(driver, directory, variant) {
  driver.writeFile(`${directory}/model.safetensors`, createWeights(driver.checkout, variant));
}

/** An ngram entry with a distinct digest. Each training run writes a random file, so retraining changes its artifact. */
export async function writeBabylmEntry(driver, directory) {
  await driver.runCommand(`miner new babylm ${directory} --recipe ngram`);
  const script = driver.readText(`${directory}/train.sh`);
  const marker = `echo "${directory} $SRANDOM $SRANDOM" >"$OUTPUT_DIR/run-id"`;
  driver.writeFile(
    `${directory}/train.sh`,
    script.replace("\n", () => `\n${marker}\n`),
  );
}

/** The flags that submit the entry in directory `name` as hotkey `name`. */
export function formatSubmitFlags(name) {
  return `--arena arena --dir ${name} --repo ${name}/entry --wallet.hotkey ${name}`;
}
