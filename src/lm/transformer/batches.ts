import { type Device, Random, type Tensor, tensor } from "../../tensor/index.ts";
import { sumBy } from "../sum.ts";
import { START_TOKEN } from "./bpe.ts";

/** Concatenates `documents`, each preceded by `START_TOKEN`, in a `SharedArrayBuffer`. */
export function createTokenStream(documents: readonly ArrayLike<number>[]): Int16Array {
  const length = sumBy(documents, (tokens) => 1 + tokens.length);
  const stream = new Int16Array(new SharedArrayBuffer(2 * length));
  let offset = 0;
  for (const tokens of documents) {
    stream[offset++] = START_TOKEN;
    stream.set(tokens, offset);
    offset += tokens.length;
  }
  return stream;
}

export interface Batch {
  /** [batchSize, context] */
  inputs: Tensor;
  /** [batchSize × context] */
  targets: Tensor;
}

/**
 * Returns a function from a batch index to a batch. Each epoch splits `stream` into sequences at a random offset and
 * shuffles them. A batch depends only on `seed` and its index, so threads can partition the batches by index.
 */
export function createBatchLoader(
  stream: Int16Array,
  { batchSize, context, seed, device }: { batchSize: number; context: number; seed: number; device: Device },
): (index: number) => Batch {
  const rowsPerEpoch = Math.ceil(stream.length / context);
  let epochOrder = { epoch: -1, starts: new Int32Array() };
  const getRowStart = (row: number) => {
    const epoch = Math.floor(row / rowsPerEpoch);
    if (epoch !== epochOrder.epoch) {
      const random = new Random(seed * 4099 + epoch);
      const offset = random.nextInt(context);
      epochOrder = {
        epoch,
        starts: random.shuffle(Int32Array.from({ length: rowsPerEpoch }, (_, index) => offset + index * context)),
      };
    }
    return epochOrder.starts[row % rowsPerEpoch]!;
  };
  return (index) => {
    const tokens = new Int16Array(batchSize * (context + 1));
    for (let row = 0; row < batchSize; row++) {
      const start = getRowStart(index * batchSize + row);
      for (let index = 0; index <= context; index++)
        tokens[row * (context + 1) + index] = stream[(start + index) % stream.length]!;
    }
    const sequences = tensor(tokens, [batchSize, context + 1], { dtype: "int64", device });
    return { inputs: sequences.slice(1, 0, context), targets: sequences.slice(1, 1).flatten() };
  };
}
