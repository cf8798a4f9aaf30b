import { expect, test } from "vitest";
import { checkBabylmEntry, createEdgeCaseDocuments } from "../../src/competitions/babylm/check.ts";
import { createGraderFixture } from "../support/entries.ts";

function runCheck(entry) {
  const { config, ...options } = createGraderFixture(entry);
  return checkBabylmEntry({ ...options, settings: { grader: config }, trainSeconds: 60 });
}
const formatStepOutcomes = ({ steps }) => steps.map(({ name, passed }) => `${name} ${passed}`);

test("a valid entry passes every step", async () => {
  const result = await runCheck();
  expect(result).toMatchObject({ passed: true, isolated: true });
  expect(formatStepOutcomes(result)).toEqual(["files true", "replay true", "unseen bytes true", "deadlines true"]);
  expect(result.notes).toEqual([]);
});

test("warns that an entry whose control replay crashes will be held", async () => {
  const result = await runCheck({ train: '[ "$TRAIN_BUDGET_SECONDS" = 60 ]', config: { control_seconds: 30 } });
  expect(result.passed).toBe(true);
  expect(result.notes.at(-1)).toMatch(/will hold this entry.*within 30 s/);
});

test("names the edge-case document that an entry with incomplete byte coverage cannot score", async () => {
  const mutateModel = (model) => {
    model.ids = (text) => [...Buffer.from(text)].filter((byte) => byte !== 0xf4);
  };
  const result = await runCheck({ mutateModel });
  expect(result.passed).toBe(false);
  expect(result.steps.at(-1)).toMatchObject({
    name: "unseen bytes",
    detail: expect.stringContaining("long-characters"),
  });
});

test("fails an entry whose projected inference time exceeds inference_timeout_seconds", async () => {
  const mutateModel = (model, baseModel) => {
    model.score = (body) =>
      new Promise((resolve) => setTimeout(resolve, body.text.length > 5000 ? 4000 : 0, baseModel.score(body)));
  };
  const result = await runCheck({ mutateModel, config: { inference_timeout_seconds: 60 } });
  expect(result.steps.at(-1)).toMatchObject({
    name: "deadlines",
    passed: false,
    detail: expect.stringMatching(/s of 60 s/),
  });
});

test("the edge-case documents contain every valid UTF-8 byte", () => {
  const byteValues = new Set(
    Buffer.from(
      createEdgeCaseDocuments()
        .map(({ text }) => text)
        .join(""),
    ),
  );
  const missingBytes = Array.from({ length: 0xf5 }, (_, byte) => byte).filter((byte) => !byteValues.has(byte));
  expect(missingBytes).toEqual([0xc0, 0xc1]);
});
