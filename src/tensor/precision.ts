import { full } from "./create.ts";
import type { Device } from "./dtypes.ts";
import { scope } from "./tensor.ts";

export type Precision = "float32" | "bfloat16";

/** Benchmarks a matmul in each precision: bfloat16 is 2× faster on some processors and 5× slower on others. */
export function findFastestPrecision(device: Device): Precision {
  const size = device === "cuda" ? 4096 : 384;
  const measureMatmulMs = (dtype: Precision) =>
    scope(() => {
      const matrix = full([size, size], 0.5, { dtype, device });
      // The minimum of several short runs excludes interference from other processes.
      const durationsMs = Array.from({ length: 6 }, () => {
        const startMs = performance.now();
        matrix.matmul(matrix).select(0, 0).select(0, 0).item();
        return performance.now() - startMs;
      });
      return Math.min(...durationsMs);
    });
  return measureMatmulMs("bfloat16") * 1.2 < measureMatmulMs("float32") ? "bfloat16" : "float32";
}
