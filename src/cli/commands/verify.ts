import type { Command } from "commander";
import type { StoreVerification, VerifyOptions } from "../../verify/verify.ts";
import { addCommand } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";

type Options = Pick<
  VerifyOptions,
  "event" | "signer" | "head" | "replay" | "weights" | "chain" | "hub" | "retrain" | "corpus" | "tolerance"
> & {
  entry?: string[];
};

export function addVerify(program: Command): void {
  addCommand<Options>(program, {
    usage: "verify [store]",
    summary: "Check published records, from a directory or URL",
    example: "tiltyard verify my-arena/records/vector --replay",
    async run(context) {
      const { args, options, onProgress } = context;
      const { verify } = await import("../../verify/verify.ts");
      const { getCompetition } = await import("../../competitions/registry.ts");
      const beforeTensors = async () => (await import("../../toolchain/engine.ts")).useEngine({ onProgress });
      // Only --replay, --weights and --retrain create temporary files that need cleanup on a signal.
      const signal = options.replay || options.weights || options.retrain ? context.signal : undefined;
      const json = await verify({
        ...options,
        store: args[0],
        entries: options.entry,
        getCompetition,
        beforeTensors,
        signal,
        onProgress,
      });
      const text = json.stores.map(formatStoreVerification).join("\n\n");
      return { json, text, failed: json.status === "failed", isIncomplete: json.status === "incomplete" };
    },
  })
    .option("--event <event>", "check one event: its number or id in the store, or without a store its file")
    .option("--signer <address>", "the validator that must have signed the store")
    .option("--head <hash>", "a head that the store must contain, from an earlier check or from its validator")
    .option("--replay", "simulate every trace again and compare outcomes")
    .option("--weights", "fetch the entries and check that they reproduce the recorded actions (requires libtorch)")
    .option(
      "--retrain",
      "run the entries' code in the sandbox, and check their scores on retired pools with published text",
    )
    .option("--corpus <dir>", "for --retrain: the arena's training corpus")
    .option(
      "--tolerance <points>",
      "for --retrain: the largest accepted difference in score (default: 3)",
      createIntegerParser(1),
    )
    .option("--chain <url>", "check seeds and commitments at this node, or on this arena's local chain")
    .option("--hub <url>", "for --weights and --retrain: the hub, or an arena with a local hub")
    .option(
      "--entry <dir>",
      "for --weights and --retrain: a local copy of an entry; may be repeated",
      (directory, directories: string[] = []) => [...directories, directory],
    );
}

function formatStoreVerification(store: StoreVerification): string {
  const { location, status, problem, head, king, signer } = store;
  if (problem) return `FAILED  ${location}\n  ${problem.place}: ${problem.message}`;
  const fields = { Events: head?.seq, King: head && (king?.repo ?? "none"), Signer: signer, Head: head?.hash };
  const formatList = (title: string, items: string[]) =>
    items.length ? [`${title}:`, ...items.map((item) => `  - ${item}`)] : [];
  return [
    `${status === "verified" ? "Verified" : "No errors found, but some checks could not run:"} ${location}`,
    ...Object.entries(fields).flatMap(([name, value]) =>
      value === null || value === undefined ? [] : `  ${name.padEnd(7)} ${value}`,
    ),
    ...store.cannot_check_here.map((checkName) => `  cannot check here: ${checkName}`),
    ...formatList("Checked", store.checked),
    ...formatList("Not checked", store.not_checked),
    ...formatList("Notes", store.notes),
  ].join("\n");
}
