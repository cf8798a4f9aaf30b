import { type Command, Option } from "commander";
import type { TrainingResult } from "../../../policy/training/train.ts";
import type { Level } from "../../../tabletop/types.ts";
import type { Device } from "../../../tensor/dtypes.ts";
import { addCommand, getCommandGroup } from "../../command.ts";
import { createIntegerParser } from "../../options/parsers.ts";
import { formatTable, quoteShellArgument } from "../../output/print.ts";

interface CommonOptions {
  out: string;
  seconds?: number;
  level: Level;
  seed: number;
}

const DEFAULT_EPISODE_COUNT = 3072;
const DEFAULT_SECONDS = 600;

export function addPolicyTrain(program: Command): void {
  const collect = addCommand<CommonOptions & { episodes?: number }>(getCommandGroup(program, "policy"), {
    usage: "collect",
    summary: "Write expert episodes as safetensors shards, to train on in any language",
    example: "tiltyard policy collect --out shards --seconds 60",
    async run({ options, onProgress, signal }) {
      const { collectShards } = await import("../../../policy/training/collect.ts");
      const episodeCount = options.episodes ?? (options.seconds ? undefined : DEFAULT_EPISODE_COUNT);
      const result = await collectShards({ ...options, episodes: episodeCount, onProgress, signal });
      return {
        json: { out: result.out, shards: result.shards, episodes: result.episodes },
        text: `${result.out} contains ${result.episodes} episodes in ${result.shards} shards.`,
      };
    },
  })
    .requiredOption("--out <dir>", "the output directory for the shards")
    .option(
      "--episodes <n>",
      `stop at this many episodes, rounded up to 48 per shard (default: ${DEFAULT_EPISODE_COUNT})`,
      createIntegerParser(1),
    )
    .option("--seconds <n>", "do not start a shard after this many seconds", createIntegerParser(1));

  const train = addCommand<CommonOptions & { steps?: number; data?: string; from?: string; device?: Device }>(
    getCommandGroup(program, "policy"),
    {
      usage: "train",
      summary: "Train the reference policy and write an entry directory; rerun to resume",
      example: "tiltyard policy train --out my-policy --seconds 300",
      async run(context) {
        const { options, onProgress } = context;
        const initialWeights =
          options.from &&
          (await (await import("../../../competitions/vector/admission.ts")).resolveValidWeights(options.from));
        await (await import("../../../toolchain/engine.ts")).useEngine({ onProgress });
        const { trainPolicy } = await import("../../../policy/training/train.ts");
        const seconds = options.seconds ?? (options.steps ? undefined : DEFAULT_SECONDS);
        const result = await trainPolicy({
          ...options,
          from: initialWeights,
          seconds,
          onProgress,
          signal: context.signal,
        });
        const rows = Object.entries(result.tasks).map(([task, rate]) => [task, `${Math.round(100 * rate)}%`]);
        const text = [
          ...(rows.length ? [formatTable(["task", "recent success"], rows), ""] : []),
          `Trained for ${Math.round(result.seconds)} s: ${result.steps} steps, ${result.episodes} episodes.`,
          `${result.workspace} contains the checkpoint for resuming with a larger budget, and may be deleted.`,
          `Score it with: tiltyard policy eval ${quoteShellArgument(result.out)}`,
        ];
        return { json: serializeTrainingResult(result), text: text.join("\n") };
      },
    },
  )
    .requiredOption("--out <dir>", "the output directory for the entry")
    .option(
      "--seconds <n>",
      `the training budget, including earlier runs (default: ${DEFAULT_SECONDS})`,
      createIntegerParser(1),
    )
    .option("--steps <n>", "a budget in optimiser steps, which is independent of machine load", createIntegerParser(1))
    .option("--from <dir>", "an entry that provides the initial weights")
    .option("--data <dir>", "initial training shards from `policy collect`")
    .addOption(
      new Option("--device <name>", "the training device (default: cuda if available)").choices(["cpu", "cuda"]),
    );

  for (const command of [collect, train]) {
    command
      .option("--level <n>", "the scene variation level, from 1 to 4", createIntegerParser(1, 4), 1)
      .option(
        "--seed <n>",
        "the seed for scenes and all other random sampling",
        createIntegerParser(0, 2 ** 31 - 1),
        0,
      );
  }
}

function serializeTrainingResult({
  out,
  workspace,
  device,
  steps,
  seconds,
  cpu_seconds,
  episodes,
  tasks,
}: TrainingResult) {
  return { out, workspace, device, steps, seconds, cpu_seconds, episodes, tasks };
}
