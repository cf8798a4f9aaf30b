import { expect, test } from "vitest";
import {
  adamW,
  clipGradients,
  decodeSafetensors,
  encodeSafetensors,
  grad,
  liveTensors,
  muon,
  op,
  orthogonalise,
  Parameters,
  restoreTensors,
  scope,
  setThreads,
  storeTensors,
  tensor,
} from "../../src/tensor/index.ts";

setThreads(1);

test("AdamW matches the reference update rule", () => {
  const weight = new Parameters().add("weight", [1], 2);
  const optimiser = adamW([weight], { betas: [0.9, 0.95], weightDecay: 0.1 });
  let [expected, mean, square] = [2, 0, 0];
  for (const [index, gradient] of [0.5, -1, 0.25, 3].entries()) {
    optimiser.step([tensor([gradient])], 0.1);
    mean = 0.9 * mean + 0.1 * gradient;
    square = 0.95 * square + 0.05 * gradient ** 2;
    expected =
      expected * 0.99 - (0.1 * mean) / (1 - 0.9 ** (index + 1)) / Math.sqrt(square / (1 - 0.95 ** (index + 1)));
    expect(weight.item()).toBeCloseTo(expected, 5);
  }
});

test("AdamW applies a non-contiguous gradient to the correct elements", () => {
  const weight = new Parameters().add("weight", [2, 2], 0);
  adamW([weight]).step([tensor([1, -1, 1, 1], [2, 2]).transpose()], 1);
  expect(weight.toArray().map(Math.round)).toEqual([-1, -1, 1, -1]);
});

test.each([[[2, 8, 24]], [[2, 24, 8]]])("orthogonalising %j brings every singular value near 1", (shape) => {
  const matrices = new Parameters().add("matrices", shape, { normal: 5 }).detach();
  const values = op("linalg_svdvals", orthogonalise(matrices)).toArray();
  expect(Math.min(...values)).toBeGreaterThan(0.6);
  expect(Math.max(...values)).toBeLessThan(1.25);
});

test.each([adamW, muon])("%o converges, leaks no tensors, and resumes exactly", (createOptimiser) => {
  const target = new Parameters({ seed: 9 }).add("target", [4, 6], { uniform: 0.5 }).detach();
  const createTrainer = () => {
    const weight = new Parameters().add("weight", [4, 6], 0);
    const optimiser = createOptimiser([weight]);
    const computeLoss = () => weight.sub(target).square().mean();
    const runSteps = (stepCount) => {
      for (let step = 0; step < stepCount; step++) scope(() => optimiser.step(grad(computeLoss(), [weight]), 0.02));
      return scope(() => computeLoss().item());
    };
    return { state: { weight, ...optimiser.state }, runSteps };
  };
  const [first, second] = [createTrainer(), createTrainer()];
  const before = liveTensors();
  const earlyLoss = first.runSteps(5);
  restoreTensors(second.state, decodeSafetensors(encodeSafetensors(storeTensors(first.state))).tensors);
  const lateLoss = first.runSteps(150);
  expect(lateLoss).toBeLessThan(earlyLoss / 50);
  expect(second.runSteps(150)).toBe(lateLoss);
  expect(liveTensors()).toBe(before);
});

test("clipping scales all gradients together, and only when their norm exceeds maxNorm", () => {
  const clipToNorm = (maxNorm) => clipGradients([tensor([3]), tensor([4])], maxNorm).map((gradient) => gradient.item());
  expect(clipToNorm(1)).toEqual([expect.closeTo(0.6), expect.closeTo(0.8)]);
  expect(clipToNorm(6)).toEqual([3, 4]);
});

test("restoreTensors rejects a mismatched shape or a missing name", () => {
  const stored = storeTensors({ weight: tensor([1]) });
  expect(() => restoreTensors({ weight: tensor([1, 2]) }, stored)).toThrow("shape [1], but [2]");
  expect(() => restoreTensors({ bias: tensor([1]) }, stored)).toThrow("tensor bias is missing");
});
