import { stack, zeros } from "./create.ts";
import type { Dtype } from "./dtypes.ts";
import { noGrad } from "./modes.ts";
import { op, scope, type Tensor } from "./tensor.ts";

export interface Optimiser extends Disposable {
  /** Updates the parameters in place. `gradients` must be in parameter order. */
  step(gradients: readonly Tensor[], learningRate: number): void;
  /** The tensors to checkpoint in order to resume training. */
  readonly state: Record<string, Tensor>;
}

function createOptimiser(stateTensors: Record<string, Tensor[]>, update: Optimiser["step"]): Optimiser {
  const entries = Object.entries(stateTensors).flatMap(([kind, list]) =>
    list.map((tensor, index) => [`${kind}.${index}`, tensor.keep()] as const),
  );
  return {
    state: Object.fromEntries(entries),
    step: (gradients, learningRate) => scope(() => noGrad(() => void update(gradients, learningRate))),
    [Symbol.dispose]() {
      for (const [, tensor] of entries) tensor[Symbol.dispose]();
    },
  };
}

export function adamW(
  parameters: readonly Tensor[],
  options: { betas?: [number, number]; weightDecay?: number; epsilon?: number } = {},
): Optimiser {
  const { betas = [0.9, 0.999], weightDecay = 0, epsilon = 1e-8 } = options;
  const mean = parameters.map((tensor) => op("zeros_like", tensor));
  const square = parameters.map((tensor) => op("zeros_like", tensor));
  const steps = parameters.map(({ device }) => zeros([], { device }));
  return createOptimiser({ mean, square, steps }, (gradients, learningRate) => {
    op("_foreach_add_.Scalar", steps, 1);
    // The fused kernel ignores strides, so each gradient must be contiguous, like its parameter.
    const contiguousGradients = gradients.map((tensor) => tensor.contiguous());
    op(
      "_fused_adamw_",
      parameters,
      contiguousGradients,
      mean,
      square,
      [],
      steps,
      learningRate,
      ...betas,
      weightDecay,
      epsilon,
      false,
      false,
    );
  });
}

/** Muon, for matrices: Nesterov momentum, orthogonalised so that the update's singular values are near 1. */
export function muon(
  parameters: readonly Tensor[],
  options: { momentum?: number; weightDecay?: number; precision?: Dtype } = {},
): Optimiser {
  const { momentum = 0.95, weightDecay = 0, precision = "float32" } = options;
  const velocity = parameters.map((tensor) => op("zeros_like", tensor));
  const indicesByShape = Map.groupBy(parameters.keys(), (index) => `${parameters[index]!.shape}`);
  return createOptimiser({ velocity }, (gradients, learningRate) => {
    op("_foreach_lerp_.Scalar", velocity, gradients, 1 - momentum);
    const nesterovUpdates = op<Tensor[]>("_foreach_lerp.Scalar", gradients, velocity, momentum);
    if (weightDecay) op("_foreach_mul_.Scalar", parameters, 1 - learningRate * weightDecay);
    for (const group of indicesByShape.values()) {
      const targets = group.map((index) => parameters[index]!);
      const [rowCount, columnCount] = targets[0]!.shape as [number, number];
      const updates = orthogonalise(stack(group.map((index) => nesterovUpdates[index]!)).to(precision));
      const stepSize = learningRate * Math.sqrt(Math.max(1, rowCount / columnCount));
      op("_foreach_add_.List", targets, updates.to(targets[0]!.dtype).unbind(0), -stepSize);
    }
  });
}

/** Moves the singular values of each matrix in [count, rows, columns] near 1, by Newton-Schulz iteration. */
export function orthogonalise(matrices: Tensor): Tensor {
  const [a, b, c] = [3.4445, -4.775, 2.0315];
  const isTall = matrices.size(1) > matrices.size(2);
  let x = matrices.div(op("linalg_vector_norm", matrices, 2, [1, 2], true).add(1e-7));
  for (let iteration = 0; iteration < 5; iteration++) {
    const gram = isTall ? x.transpose().matmul(x) : x.matmul(x.transpose());
    const polynomial = op("baddbmm", gram, gram, gram, b, c);
    x = isTall ? op("baddbmm", x, x, polynomial, a) : op("baddbmm", x, polynomial, x, a);
  }
  return x;
}

/** Returns `gradients` scaled so that their global L2 norm is at most `maxNorm`. */
export function clipGradients(gradients: readonly Tensor[], maxNorm: number): Tensor[] {
  return scope(() => {
    const norm = op("linalg_vector_norm", stack(op<Tensor[]>("_foreach_norm.Scalar", gradients)));
    return op<Tensor[]>("_foreach_mul.Tensor", gradients, norm.add(1e-6).pow(-1).mul(maxNorm).clamp(null, 1));
  });
}
