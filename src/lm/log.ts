import { appendFileSync } from "node:fs";
import { join } from "node:path";

/** Writes progress to stdout and `train.log`, and the loss curve to `loss.jsonl`, both in `outputDirectory`. */
export class TrainingLog {
  readonly #outputDirectory: string;
  readonly #intervalSeconds: number;
  #interval = { series: "", seconds: 0, sum: 0, count: 0 };

  constructor(outputDirectory: string, budgetSeconds: number) {
    this.#outputDirectory = outputDirectory;
    this.#intervalSeconds = Math.max(1, budgetSeconds / 150);
  }

  writeLine(message: string): void {
    const { user, system } = process.cpuUsage();
    const line = `[${process.uptime().toFixed(0).padStart(4)} s, ${((user + system) / 1e6).toFixed(0).padStart(4)} CPU s] ${message}`;
    console.log(line);
    appendFileSync(join(this.#outputDirectory, "train.log"), `${line}\n`);
  }

  /** Accumulates one step's loss, and logs the mean once per `#intervalSeconds`. */
  recordStep(
    series: string,
    { progress, tokens, bitsPerByte }: { progress: number; tokens: number; bitsPerByte: number },
  ): void {
    const seconds = process.uptime();
    if (series !== this.#interval.series) this.#interval = { series, seconds, sum: 0, count: 0 };
    this.#interval.sum += bitsPerByte;
    this.#interval.count++;
    if (seconds - this.#interval.seconds < this.#intervalSeconds) return;
    const mean = this.#interval.sum / this.#interval.count;
    this.#interval = { series, seconds, sum: 0, count: 0 };
    this.writeLine(
      `${series}: ${(100 * progress).toFixed(0)}%, ${(tokens / 1e6).toFixed(2)}M tokens, ${mean.toFixed(3)} bits per byte`,
    );
    this.#appendCurvePoint({ series, tokens, train_bpb: mean });
  }

  recordWithheldLoss(bitsPerByte: number): void {
    this.writeLine(`loss on withheld text: ${bitsPerByte.toFixed(4)} bits per byte`);
    this.#appendCurvePoint({ withheld_bpb: bitsPerByte });
  }

  #appendCurvePoint(point: object): void {
    appendFileSync(
      join(this.#outputDirectory, "loss.jsonl"),
      `${JSON.stringify({ seconds: process.uptime(), ...point })}\n`,
    );
  }
}
