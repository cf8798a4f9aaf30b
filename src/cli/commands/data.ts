import type { Command } from "commander";
import { formatBytes } from "../../base/text.ts";
import type { BabylmData } from "../../datasets/babylm.ts";
import type { SplitResult } from "../../datasets/split.ts";
import { HUGGING_FACE_URL } from "../../hub/open.ts";
import { addCommand, getCommandGroup } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";
import { formatTable } from "../output/print.ts";

const MAX_SKIPPED_LINE_COUNT = 10;

export function addData(program: Command): void {
  const data = getCommandGroup(program, "data");

  addCommand<{ out: string; devSplit?: boolean }>(data, {
    usage: "babylm",
    summary: "Download the official corpus and sample validation documents (set HF_ENDPOINT for a mirror)",
    example: "tiltyard data babylm --out data --dev-split",
    async run({ options, onProgress }) {
      const { fetchBabylm } = await import("../../datasets/babylm.ts");
      const { findHubToken } = await import("../../hub/token.ts");
      const endpoint = process.env.HF_ENDPOINT || HUGGING_FACE_URL;
      const token = findHubToken(endpoint);
      const { dev, ...official } = serializeBabylmData(await fetchBabylm({ ...options, endpoint, token, onProgress }));
      const rows = [
        ...Object.entries(official),
        ...Object.entries(dev ?? {}).map(([part, path]) => [`dev ${part}`, path]),
      ];
      return { json: { ...official, dev }, text: formatTable(["part", "path"], rows) };
    },
  })
    .requiredOption("--out <dir>", "the output directory; a rerun downloads only missing files")
    .option("--dev-split", "also withhold documents from the corpus, in dev/, for hyperparameter tuning");

  addCommand<{ out: string; validation?: number; pool?: number; seed?: number }>(data, {
    usage: "split <source>",
    summary: "Split a directory of text into a corpus, public validation documents and a held-out pool",
    example: "tiltyard data split my-texts --out data",
    async run({ args, options, onProgress }) {
      const { splitText } = await import("../../datasets/split.ts");
      const split = await splitText({ source: args[0]!, ...options, onProgress });
      const { corpus, validation, pool, skipped } = split;
      const rows = [
        ["corpus", "", formatBytes(corpus.bytes), corpus.path],
        ["validation", validation.documents, formatBytes(validation.bytes), validation.path],
        ["pool", pool.documents, formatBytes(pool.bytes), pool.path],
        ["config", "", "", split.config],
      ];
      const lines = [
        formatTable(["part", "documents", "size", "path"], rows),
        `Excluded ${split.overlapping} passages that overlap other text.`,
        ...skipped.slice(0, MAX_SKIPPED_LINE_COUNT).map(({ path, reason }) => `Skipped ${path}: ${reason}`),
        ...(skipped.length > MAX_SKIPPED_LINE_COUNT
          ? [`Skipped ${skipped.length} files in total; --json lists them.`]
          : []),
        "Do not share the pool or the source directory with entrants.",
      ];
      return { json: serializeSplit(split), text: lines.join("\n") };
    },
  })
    .requiredOption("--out <dir>", "an empty or nonexistent output directory")
    .option(
      "--validation <documents>",
      "the number of public documents (default: 3% of the text, at most 169)",
      createIntegerParser(1),
    )
    .option(
      "--pool <documents>",
      "the number of held-out documents (default: 12% of the text, at most 551)",
      createIntegerParser(1),
    )
    .option("--seed <n>", "the random seed of the split (default: 0)", createIntegerParser(0));
}

function serializeBabylmData({ corpus, validation, config, dev }: BabylmData) {
  return {
    corpus,
    validation,
    config,
    dev: dev && { corpus: dev.corpus, documents: dev.documents, config: dev.config },
  };
}

function serializeSplit({ corpus, validation, pool, config, overlapping, skipped }: SplitResult) {
  const serializeDocumentFile = ({ path, documents, bytes }: SplitResult["pool"]) => ({ path, documents, bytes });
  return {
    corpus: { path: corpus.path, bytes: corpus.bytes, sha256: corpus.sha256 },
    validation: serializeDocumentFile(validation),
    pool: serializeDocumentFile(pool),
    config,
    overlapping,
    skipped: skipped.map(({ path, reason }) => ({ path, reason })),
  };
}
