import type { TrainingLog } from "../../log.ts";
import { type MixerModel, saveMixer } from "../model/model.ts";
import { type TrainingOptions, trainMixer } from "./trainer.ts";

/** Trains a mixer, logs its progress, and saves it in `outputDirectory`. */
export async function runMixerStage(
  options: Omit<TrainingOptions, "onProgress"> & { outputDirectory: string; log: TrainingLog },
): Promise<MixerModel> {
  const { outputDirectory, log, deadlineMs } = options;
  const startMs = Date.now();
  let previous = { countedBytes: 0, learnedBytes: 0, learnedNats: 0 };
  const mixer = await trainMixer({
    ...options,
    onProgress(current) {
      const byteCount = current.learnedBytes - previous.learnedBytes;
      if (byteCount)
        log.recordStep("mixer", {
          progress: (Date.now() - startMs) / (deadlineMs - startMs),
          tokens: current.countedBytes,
          bitsPerByte: (current.learnedNats - previous.learnedNats) / Math.LN2 / byteCount,
        });
      previous = current;
    },
  });
  saveMixer(mixer, outputDirectory);
  log.writeLine(`mixer: counted ${previous.countedBytes} bytes, trained the network on ${previous.learnedBytes} bytes`);
  return mixer;
}
