import { readFileSync } from "node:fs";
import { join } from "node:path";
import { requireEnvironmentVariable } from "../environment.ts";
import { BYTE_VOCABULARY, startServer } from "../server.ts";
import { NgramModel } from "./model.ts";

const tableBytes = readFileSync(join(requireEnvironmentVariable("WEIGHTS_DIR"), "ngram-v1.bin"));
const model = new NgramModel(new Uint32Array(tableBytes.buffer, tableBytes.byteOffset, tableBytes.length / 4));

await startServer({
  vocabulary: BYTE_VOCABULARY,
  score(text) {
    const contexts = model.getInitialContexts();
    const logprobs = Array.from(text, (byte) => {
      const probability = model.probability(contexts, byte);
      model.advance(contexts, byte);
      return Math.log(probability);
    });
    return { tokens: text, logprobs };
  },
  dist(prefix) {
    const contexts = model.getInitialContexts();
    for (const byte of prefix.slice(-contexts.length)) model.advance(contexts, byte);
    return BYTE_VOCABULARY.map((_, byte) => Math.log(model.probability(contexts, byte)));
  },
});
