import { join } from "node:path";
import { expect, test } from "vitest";
import { EntrantFault } from "../../src/base/faults.ts";
import { checkWeights } from "../../src/competitions/vector/admission.ts";
import { createVector } from "../../src/competitions/vector/competition.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { decodeSafetensors, encodeSafetensors, readStoredValues, storeArray } from "../../src/tensor/safetensors.ts";
import { createTestDirectory, runCli } from "../support/index.ts";
import { createJobContext } from "./support.ts";

const vector = createVector();
const weights = createRandomWeights(1);
const { tensors } = decodeSafetensors(weights);
const BIAS = "hand.choose.bias";

const createEntry = (bytes) => createTestDirectory({ "model.safetensors": bytes });
const admitWeights = (bytes) => vector.admit(createEntry(bytes), createJobContext());
const encodeWithTensors = (overrides) => encodeSafetensors({ ...tensors, ...overrides });
const encodeWithLastBias = (value) =>
  encodeWithTensors({ [BIAS]: storeArray(readStoredValues(tensors[BIAS], "float32").with(-1, value)) });
const encodeWithHalfBias = (dtype) =>
  encodeWithTensors({ [BIAS]: { ...tensors[BIAS], dtype, bytes: tensors[BIAS].bytes.subarray(18) } });

function encodeWithHeader(edit) {
  const headerEnd = 8 + Number(weights.readBigUInt64LE());
  const header = JSON.parse(weights.subarray(8, headerEnd));
  edit(header);
  const text = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(text.length));
  return Buffer.concat([length, text, weights.subarray(headerEnd)]);
}
const encodeWithOffsets = (offsets) =>
  encodeWithHeader((header) => Object.assign(header[BIAS], { data_offsets: offsets }));

const INVALID_WEIGHTS = [
  ["a Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"],
  ["seven bytes", "1234567", "7 bytes"],
  ["a header length of 2^64 - 1", Buffer.alloc(16, 255), "18446744073709551615"],
  ["reversed offsets", encodeWithOffsets([8, 4]), "reversed"],
  ["offsets past the end", encodeWithOffsets([1e9, 1e9 + 36]), "past the end"],
  ["overlapping offsets", encodeWithOffsets([0, 36]), "overlaps"],
  ["offsets that disagree with the shape", encodeWithOffsets([0, 4]), "requires 36"],
  ["trailing bytes", Buffer.concat([weights, Buffer.alloc(4)]), "4 bytes follow"],
  ["F16", encodeWithHalfBias("F16"), `${BIAS} is F16, not F32`],
  ["BF16", encodeWithHalfBias("BF16"), `${BIAS} is BF16, not F32`],
  ["another shape", encodeWithTensors({ [BIAS]: { ...tensors[BIAS], shape: [3, 3] } }), "has shape [3,3], not [9]"],
  ["an extra tensor", encodeWithTensors({ constructor: tensors[BIAS] }), '"constructor" is not one of its tensors'],
  ["no tensors", encodeSafetensors({}), "demo.visit.weight is missing"],
  ["NaN", encodeWithLastBias(Number.NaN), `${BIAS} contains NaN or an infinity`],
  ["an infinity", encodeWithLastBias(-Infinity), `${BIAS} contains NaN or an infinity`],
];

test.each(INVALID_WEIGHTS.map(([name, bytes, reason]) => ({ name, bytes, reason })))(
  "refuses $name",
  async ({ bytes, reason }) => {
    const error = await admitWeights(bytes).catch((caughtError) => caughtError);
    expect(error).toBeInstanceOf(EntrantFault);
    expect(error.message).toContain(reason);
  },
);

test("miner check reports the validator's refusal message", async () => {
  const { message } = await admitWeights(encodeWithLastBias(Number.NaN)).catch((caughtError) => caughtError);
  const runCheck = (bytes) => runCli(["miner", "check", "--dir", createEntry(bytes), "--json"]);
  expect(await runCheck(encodeWithLastBias(Number.NaN))).toMatchObject({ code: 1, json: { refused: message } });
  expect(await runCheck(weights)).toMatchObject({ code: 0, json: { ok: true } });
});

test("the fingerprint is independent of tensor order, metadata and the sign of zero", async () => {
  const computeFingerprint = async (bytes) => (await admitWeights(bytes)).fingerprint;
  const layouts = [
    encodeSafetensors(Object.fromEntries(Object.entries(tensors).reverse())),
    encodeSafetensors(tensors, { author: "someone else" }),
    encodeWithHeader((header) => Object.assign(header, { __metadata__: {} })),
    encodeWithHeader((header) => Object.assign(header, { __metadata__: null })),
  ];
  for (const bytes of layouts) expect(await computeFingerprint(bytes)).toBe(await computeFingerprint(weights));
  expect(await computeFingerprint(encodeWithLastBias(-0))).toBe(await computeFingerprint(encodeWithLastBias(0)));
  expect(await computeFingerprint(encodeWithLastBias(1e-45))).not.toBe(await computeFingerprint(encodeWithLastBias(0)));
});

test("reads every value of a tensor larger than its buffer, and refuses a zero scale", async () => {
  const values = new Float32Array(2 ** 20 + 3).fill(1);
  const runCheck = (name, lastValue) => {
    const directory = createEntry(encodeSafetensors({ [name]: storeArray(values.with(-1, lastValue)) }));
    return checkWeights(join(directory, "model.safetensors"), { [name]: { dtype: "F32", shape: [values.length] } });
  };
  await expect(runCheck("norm.offset", 0)).resolves.toMatchObject({ tensors: 1, values: values.length });
  await expect(runCheck("norm.offset", Infinity)).rejects.toThrow("infinity");
  await expect(runCheck("norm.scale", -0)).rejects.toThrow("zero scale");
});

test("screens a listing before any download", () => {
  const digest = "a".repeat(64);
  const model = { path: "model.safetensors", size: 4 * 2 ** 20, sha256: digest };
  const getRefusal = (listing, settings) =>
    vector.screen(listing, createJobContext(settings).settings, digest)?.refused;
  expect(getRefusal([model, { path: "README.md", size: 9 }, { path: ".gitattributes", size: 9 }])).toBeUndefined();
  expect(getRefusal([{ ...model, path: "weights.safetensors" }])).toContain("not weights.safetensors");
  expect(getRefusal([model, { path: "policy.py", size: 1 }])).toContain("not policy.py");
  expect(getRefusal([{ path: "README.md", size: 9 }])).toContain("no model.safetensors");
  expect(getRefusal([{ ...model, size: model.size + 1 }])).toContain("exceeding the limit of 4 MiB");
  expect(getRefusal([model, { path: "README.md", size: 2 ** 21 }])).toContain("README.md has");
  expect(getRefusal([{ ...model, sha256: undefined }])).toContain("Git LFS");
  expect(getRefusal([{ ...model, sha256: "b".repeat(64) }])).toContain("the committed digest is");
  expect(getRefusal([{ ...model, size: 8 * 2 ** 30 }], { benchmark: "robotwin" })).toBeUndefined();
  expect(getRefusal([{ ...model, size: 8 * 2 ** 30 + 1 }], { benchmark: "robotwin" })).toContain("8 GiB");
});
