// Measures memory over 2,000 steps, then times the baseline's training step against PyTorch's, interleaved.
// Usage: node bench/tensor.ts [--python PYTHON_WITH_TORCH] [--rounds N] [--compile]

import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { SETTINGS } from "../src/lm/baseline/settings.ts";
import { createTrainingStep } from "../src/lm/baseline/step.ts";
import { measureDeviceMs } from "../src/lm/neural/training/timing.ts";
import { createBatchLoader } from "../src/lm/transformer/batches.ts";
import {
  bestDevice,
  encodeSafetensors,
  liveTensors,
  Parameters,
  type Precision,
  Random,
  retainFreedMemory,
  scope,
  setThreads,
  storeTensors,
} from "../src/tensor/index.ts";
import { useEngine } from "../src/toolchain/engine.ts";

await useEngine();
const { values } = parseArgs({
  options: {
    python: { type: "string", default: "python3" },
    rounds: { type: "string", default: "15" },
    compile: { type: "boolean" },
  },
});
setThreads(1);
retainFreedMemory();
/** The malloc settings of `retainFreedMemory`, for the Python process. */
const MALLOC_ENV = { MALLOC_MMAP_MAX_: "0", MALLOC_TRIM_THRESHOLD_: "2147483647", MALLOC_TOP_PAD_: String(64 << 20) };
const WARM_UP_ROUNDS = 3;
const device = bestDevice();
const recipe = SETTINGS[device];
const random = new Random(1);
const stream = Int16Array.from({ length: 100_000 }, () => random.nextInt(256));
const computeMedian = (values: number[]) => values.sort((a, b) => a - b)[values.length >> 1]!;

async function compareWithPytorch(precision: Precision, compile: boolean): Promise<void> {
  await using temporaryDirectory = await createTemporaryDirectory();
  using parameters = new Parameters({ device });
  const step = createTrainingStep(parameters, { ...recipe, precision });
  const batch = createBatchLoader(stream, { batchSize: recipe.rows, context: recipe.shape.context, seed: 1, device })(
    0,
  );
  const statePath = join(temporaryDirectory.path, "state.safetensors");
  writeFileSync(statePath, encodeSafetensors(storeTensors({ ...parameters.named, ...batch })));
  const args = [
    join(import.meta.dirname, "lm/gpt2.py"),
    statePath,
    JSON.stringify({ ...recipe, device, precision, compile }),
  ];
  const python = spawn(values.python, args, {
    stdio: ["pipe", "pipe", "inherit"],
    env: { ...process.env, ...MALLOC_ENV, LD_PRELOAD: "" },
  });
  const responses = createInterface(python.stdout)[Symbol.asyncIterator]();

  const rounds: Record<"tiltyard" | "pytorch", { ms: number; nats: number }>[] = [];
  while (rounds.length < WARM_UP_ROUNDS + Number(values.rounds)) {
    python.stdin.write("\n");
    const response = await responses.next();
    if (response.done) throw new Error(`${values.python} exited; pass --python with a Python that has torch`);
    let nats = 0;
    const ms = measureDeviceMs(device, () => {
      nats = scope(() => step(batch, recipe.rate).item());
    });
    rounds.push({ tiltyard: { ms, nats }, pytorch: JSON.parse(response.value) });
  }
  python.stdin.end();

  const [tiltyardMs, pytorchMs] = (["tiltyard", "pytorch"] as const).map((side) =>
    computeMedian(rounds.slice(WARM_UP_ROUNDS).map((round) => round[side].ms)),
  );
  const losses = Object.values(rounds[2]!).map(({ nats }) => nats.toFixed(5));
  console.log(
    `${device} ${precision}: ${tiltyardMs!.toFixed(0)} ms per step, PyTorch ${compile ? "compiled" : "eager"} ${pytorchMs!.toFixed(0)} ms,`,
    `ratio ${(tiltyardMs! / pytorchMs!).toFixed(3)}${compile ? "" : " (target: at most 1.05)"}; third losses ${losses.join(" and ")}`,
  );
}

function measureMemory(): void {
  const shape = { vocabulary: 256, context: 32, layers: 2, heads: 2, width: 64 };
  const step = createTrainingStep(new Parameters({ device }), { shape, dropout: 0.1, precision: "float32" });
  const batch = createBatchLoader(stream, { batchSize: 2, context: shape.context, seed: 1, device });
  for (let steps = 1; steps <= 2000; steps++) {
    scope(() => step(batch(steps), 1e-3).item());
    if (steps % 400 === 0)
      console.log(`step ${steps}: ${(process.memoryUsage.rss() / 2 ** 20).toFixed(1)} MiB, ${liveTensors()} tensors`);
  }
}

// Memory is measured first, since the larger model's freed memory could mask a leak.
measureMemory();
if (device === "cpu") await compareWithPytorch("float32", false);
await compareWithPytorch("bfloat16", false);
if (values.compile) await compareWithPytorch("bfloat16", true);
