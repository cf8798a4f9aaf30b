import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { describe, expect, test } from "vitest";
import {
  arange,
  autocast,
  borrow,
  dropout,
  full,
  grad,
  liveTensors,
  manualSeed,
  noGrad,
  op,
  Parameters,
  Random,
  scope,
  tensor,
  zeros,
} from "../../src/tensor/index.ts";

describe("operators", () => {
  test("take tensors, numbers, lists, strings, None and defaults", () => {
    const x = tensor([1, 2, 3, 4, 5, 6], [2, 3]);
    expect(x.matmul(x.transpose()).add(0.5).toArray()).toEqual([14.5, 32.5, 32.5, 77.5]);
    expect(op("einsum", "ij,ij->i", [x, x]).toArray()).toEqual([14, 77]);
    expect(op("index.Tensor", x, [null, arange(2)]).toArray()).toEqual([1, 2, 4, 5]);
    expect(op("max.dim", x, 1).map((output) => output.toArray())).toEqual([
      [3, 6],
      [2, 2],
    ]);
    expect(x.sum().item()).toBe(21);
  });

  test("preserve dtypes, and read a transposed tensor in row-major order", () => {
    expect(tensor(Int16Array.of(1)).dtype).toBe("int16");
    expect(full([2], 1).dtype).toBe("float32");
    expect(tensor([1.00390625]).to("bfloat16").toArray()).toEqual([1]);
    expect([...tensor([1, 2, 3, 4], [2, 2]).transpose().toFloat32Array()]).toEqual([1, 3, 2, 4]);
    expect(zeros([0, 3]).toArray()).toEqual([]);
  });

  test.each([
    [() => op("no_such_operator"), /no operator aten::no_such_operator/],
    [() => zeros([2, 3]).matmul(zeros([2, 3])), /2x3 and 2x3/],
    [() => zeros([2]).view([1.5]), /whole number \(argument 2 of aten::view/],
    [() => op("relu", "x"), /expected a tensor/],
    [() => op("relu"), /missing/],
    [() => op("relu", zeros([1]), 1), /too many/],
    [() => tensor([1, 2, 3], [2, 2]), /shape \[2,2\]/],
  ])("an invalid call throws with its cause (%#)", (invalidCall, cause) => expect(invalidCall).toThrow(cause));
});

describe("memory", () => {
  test("a scope releases all tensors except those returned or kept, even when it throws", () => {
    const before = liveTensors();
    let [released, retained] = [];
    const { list } = scope(() => {
      [released, retained] = [zeros([1]), zeros([1]).keep()];
      return { list: [scope(() => released.add(1).add(1))] };
    });
    expect(() => scope(() => zeros([1]).view([2]))).toThrow();
    expect(liveTensors()).toBe(before + 2);
    expect(list[0].item() + retained.item()).toBe(2);
    expect(() => released.item()).toThrow(/released/);
  });

  test("an async scope throws", () => expect(() => scope(async () => {})).toThrow(/async/));

  test("tensor copies its array and borrow shares it", () => {
    const values = Float32Array.of(1, 2);
    const [copy, view] = [tensor(values), borrow(values)];
    view.mul_(3);
    expect([...values, ...copy.toArray()]).toEqual([3, 6, 1, 2]);
  });

  test("workers compute gradients concurrently, in shared memory", async () => {
    const values = new Float32Array(new SharedArrayBuffer(8));
    const source = `
      import { workerData } from "node:worker_threads";
      import { borrow, grad, noGrad, Parameters } from "${import.meta.resolve("../../src/tensor/index.ts")}";
      const x = new Parameters().add("x", [1], workerData.index + 2);
      borrow(workerData.values.subarray(workerData.index, workerData.index + 1)).copy_(grad(x.square().sum(), [x])[0]);`;
    const url = new URL(`data:text/javascript,${encodeURIComponent(source)}`);
    await Promise.all([0, 1].map((index) => once(new Worker(url, { workerData: { values, index } }), "exit")));
    expect([...values]).toEqual([4, 6]);
  });
});

test("autocast and noGrad restore the previous mode", () => {
  const weight = new Parameters().add("weight", [2, 2], 1);
  expect(autocast("cpu", true, () => weight.matmul(weight).dtype)).toBe("bfloat16");
  expect(weight.matmul(weight).dtype).toBe("float32");
  expect(() =>
    grad(
      noGrad(() => weight.sum()),
      [weight],
    ),
  ).toThrow(/does not require grad/);
  expect(grad(weight.sum(), [weight])[0].toArray()).toEqual([1, 1, 1, 1]);
});

test("a seed determines initial weights, shuffles and dropout", () => {
  const sampleWithSeed = (seed) => {
    manualSeed(seed);
    const weights = new Parameters({ seed }).add("weight", [8], { normal: 1 });
    return [weights.toArray(), new Random(seed).shuffle([...Array(20).keys()]), dropout(full([40], 1), 0.5).toArray()];
  };
  expect(sampleWithSeed(1)).toEqual(sampleWithSeed(1));
  for (const [index, other] of sampleWithSeed(2).entries()) expect(other).not.toEqual(sampleWithSeed(1)[index]);
});
