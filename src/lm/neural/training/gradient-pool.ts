import { countElements } from "../../../tensor/dtypes.ts";
import {
  borrow,
  crossEntropy,
  type Device,
  grad,
  noGrad,
  op,
  Parameters,
  type Precision,
  scope,
  type Tensor,
} from "../../../tensor/index.ts";
import { type Batch, createBatchLoader } from "../../transformer/batches.ts";
import { createTransformer, type Network, type TransformerConfig } from "../model/network.ts";

/** The configuration shared by all threads that train one network. */
export interface GradientPoolConfig {
  stream: Int16Array;
  shape: TransformerConfig;
  batchSize: number;
  dropout: number;
  seed: number;
  device: Device;
  precision: Precision;
}

export interface SharedMemory {
  control: Int32Array;
  weights: Float32Array;
  gradientSums: Float32Array;
}

const [LOCK, BATCHES_STARTED, BATCHES_SUMMED, STOPPED] = [0, 1, 2, 3];

/**
 * One thread's handle on a network whose gradients several threads accumulate asynchronously. There is no barrier per
 * step, so a loaded core slows only its own thread, but some gradients are stale by one step.
 */
export class GradientPool {
  readonly parameters: Parameters;
  readonly network: Network;
  readonly #config: GradientPoolConfig;
  readonly #getBatch: (index: number) => Batch;
  /** This reference prevents garbage collection of the buffers that back the tensors. */
  #memory: Pick<SharedMemory, "control"> = { control: new Int32Array(new SharedArrayBuffer(16)) };
  #gradientSums: Tensor[];

  constructor(config: GradientPoolConfig) {
    const { stream, shape, batchSize, seed, device } = config;
    this.#config = config;
    this.parameters = new Parameters({ device, seed });
    this.network = createTransformer(this.parameters, shape);
    this.#getBatch = createBatchLoader(stream, { batchSize, context: shape.context, seed, device });
    this.#gradientSums = this.parameters.all.map((tensor) => op("zeros_like", tensor).keep());
  }

  /** Moves the weights and gradient sums to buffers that other threads pass to `attachSharedMemory`. CPU only. */
  moveToSharedMemory(): SharedMemory {
    const allocateFloats = () => new Float32Array(new SharedArrayBuffer(4 * this.parameters.count));
    const memory = { control: this.#memory.control, weights: allocateFloats(), gradientSums: allocateFloats() };
    scope(() =>
      noGrad(() => void op("_foreach_copy_", this.#createParameterViews(memory.weights), this.parameters.all)),
    );
    this.attachSharedMemory(memory);
    return memory;
  }

  attachSharedMemory(memory: SharedMemory): void {
    this.#memory = memory;
    scope(() =>
      noGrad(() => {
        const views = [
          ...this.#createParameterViews(memory.weights),
          ...this.#createParameterViews(memory.gradientSums),
        ];
        for (const [index, tensor] of [...this.parameters.all, ...this.#gradientSums].entries())
          op("set_.source_Tensor", tensor, views[index]);
      }),
    );
  }

  #createParameterViews(floats: Float32Array): Tensor[] {
    let end = 0;
    return this.parameters.all.map(({ shape }) => {
      const start = end;
      end += countElements(shape);
      return borrow(floats.subarray(start, end), shape);
    });
  }

  get startedBatchCount(): number {
    return Atomics.load(this.#memory.control, BATCHES_STARTED);
  }
  get summedBatchCount(): number {
    return Atomics.load(this.#memory.control, BATCHES_SUMMED);
  }
  get isStopped(): boolean {
    return Atomics.load(this.#memory.control, STOPPED) === 1;
  }

  /** Adds the next batch's gradient to `#gradientSums`, and returns its loss in nats. */
  accumulateGradient(): number {
    return scope(() => {
      const { inputs, targets } = this.#getBatch(Atomics.add(this.#memory.control, BATCHES_STARTED, 1));
      const logits = this.network(inputs, this.#config);
      // On a CPU, upcasting the logits to float32 costs more in throughput than it gains in accuracy.
      const loss = crossEntropy(this.#config.device === "cuda" ? logits.to("float32") : logits, targets);
      const gradients = grad(loss, this.parameters.all);
      this.#withLock(() => {
        op("_foreach_add_.List", this.#gradientSums, gradients);
        Atomics.add(this.#memory.control, BATCHES_SUMMED, 1);
      });
      return loss.item();
    });
  }

  /** Returns the mean of the gradients accumulated since the last call, and zeroes the sums. */
  takeMeanGradients(): Tensor[] {
    return this.#withLock(() => {
      const means = op<Tensor[]>(
        "_foreach_div.Scalar",
        this.#gradientSums,
        Atomics.exchange(this.#memory.control, BATCHES_SUMMED, 0),
      );
      op("_foreach_zero_", this.#gradientSums);
      return means;
    });
  }

  #withLock<Result>(operation: () => Result): Result {
    while (Atomics.compareExchange(this.#memory.control, LOCK, 0, 1)) Atomics.wait(this.#memory.control, LOCK, 1);
    try {
      return operation();
    } finally {
      Atomics.store(this.#memory.control, LOCK, 0);
      Atomics.notify(this.#memory.control, LOCK);
    }
  }

  stop(): void {
    Atomics.store(this.#memory.control, STOPPED, 1);
  }

  [Symbol.dispose](): void {
    this.stop();
    for (const tensor of [this.parameters, ...this.#gradientSums]) tensor[Symbol.dispose]();
  }
}
