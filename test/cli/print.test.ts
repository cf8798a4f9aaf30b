import { expect, test } from "vitest";
import { EntrantFault, HarnessFault } from "../../src/base/faults.ts";
import { formatFault } from "../../src/cli/output/print.ts";
import { serializeJobError, unwrapJobResult } from "../../src/work/work.ts";

test("a job's system error is printed after the fixed message, without control characters", async () => {
  const systemError = Object.assign(new Error("cannot open \u001b[2Ja.bin"), { syscall: "open", code: "EIO" });
  const error = await Promise.try(unwrapJobResult, serializeJobError(systemError)).catch((thrown) => thrown);
  expect(formatFault(error).split("\n").slice(0, 2)).toEqual([
    "error: a job failed with the system error EIO",
    "cause: Error: cannot open \uFFFD[2Ja.bin",
  ]);
});

test("only a HarnessFault with a cause prints one", () => {
  expect(formatFault(new HarnessFault("no simulator", { cause: "exit 3" }))).toBe("error: no simulator\ncause: exit 3");
  expect(formatFault(new HarnessFault("no simulator"))).toBe("error: no simulator");
  expect(formatFault(new EntrantFault("refused", { cause: "entry output" }))).toBe("error: refused");
});
