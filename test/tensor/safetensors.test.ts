import { truncateSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import {
  DTYPE_BYTES,
  decodeSafetensors,
  encodeSafetensors,
  readHeader,
  readStoredValues,
  SafetensorsError,
  storeArray,
} from "../../src/tensor/safetensors.ts";
import { createTestDirectory } from "../support/index.ts";

function buildFile(header, dataBytes = 0) {
  const json = Buffer.from(header);
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(json.length));
  return Buffer.concat([length, json, Buffer.alloc(dataBytes)]);
}
const formatEntry = (offsets, shape = "[1]", dtype = '"F32"') =>
  `{"dtype":${dtype},"shape":${shape},"data_offsets":${offsets}}`;
const buildSingleTensorFile = (...parts) => buildFile(`{"a":${formatEntry(...parts)}}`, 4);

test.each([
  ["a 7-byte file", Buffer.alloc(7), /too few/],
  ["an LFS pointer", Buffer.from("version https://git-lfs.github.com/spec/v1\n"), /Git LFS pointer/],
  ["a length of 2^64 - 1", Buffer.alloc(16, 255), /2 bytes to 16 MiB/],
  ["a length of 1", buildFile("{"), /2 bytes to 16 MiB/],
  ["a truncated header", buildFile("{}  ").subarray(0, 11), /past the end/],
  ["a leading space", buildFile(" {}"), /begin with \{/],
  ["bad UTF-8", buildFile(Buffer.from('{"\xff":1}', "latin1")), /UTF-8 JSON/],
  ["NaN", buildSingleTensorFile("[0,NaN]"), /UTF-8 JSON/],
  [
    "a duplicate name with a different escape sequence",
    buildFile(`{"a":${formatEntry("[0,4]")},"\\u0061":${formatEntry("[0,4]")}}`, 4),
    /repeats the key "a"/,
  ],
  ["a repeated field", buildSingleTensorFile('[0,4],"dtype":"F32"'), /repeats the key "dtype"/],
  ["a number in the metadata", buildFile('{"__metadata__":{"a":1}}'), /strings/],
  ["metadata that is false", buildFile('{"__metadata__":false}'), /strings/],
  ["an empty name", buildFile(`{"":${formatEntry("[0,4]")}}`, 4), /empty name/],
  ["an extra field", buildSingleTensorFile('[0,4],"more":1'), /exactly dtype/],
  ["an unknown dtype", buildSingleTensorFile("[0,4]", "[1]", '"constructor"'), /unknown dtype/],
  ["rank 17", buildSingleTensorFile("[0,4]", `[${Array(17).fill(1)}]`), /rank 17/],
  ["a negative size", buildSingleTensorFile("[0,4]", "[-1,-1]"), /non-negative/],
  ["a size written as a float", buildSingleTensorFile("[0,4]", "[1.0]"), /not written as an integer/],
  ["reversed offsets", buildSingleTensorFile("[8,4]"), /reversed/],
  ["offsets past the end", buildSingleTensorFile("[4,8]"), /past the end/],
  ["a span that disagrees with the shape", buildSingleTensorFile("[0,4]", "[2]"), /requires 8/],
  ["an overlap", buildFile(`{"a":${formatEntry("[0,4]")},"b":${formatEntry("[2,6]")}}`, 6), /"b" overlaps/],
  ["a gap", buildFile(`{"a":${formatEntry("[1,5]")}}`, 5), /gap of 1/],
  ["trailing bytes", buildFile(`{"a":${formatEntry("[0,4]")}}`, 5), /1 bytes follow/],
])("%s is rejected", (_, bytes, reason) => {
  expect(() => decodeSafetensors(bytes)).toThrow(SafetensorsError);
  expect(() => decodeSafetensors(bytes)).toThrow(reason);
});

test("empty metadata, rank 16 and a name like __proto__ load", () => {
  const { tensors } = decodeSafetensors(
    buildFile(`{"__metadata__":{},"__proto__":${formatEntry("[0,4]", `[${Array(16).fill(1)}]`)}}  `, 4),
  );
  expect(Object.keys(tensors)).toEqual(["__proto__"]);
});

test.each([0, 1, 2, 3, 4, 5, 6, 7])("null metadata loads as empty, with %i bytes of header padding", (paddingBytes) => {
  const header = `{"__metadata__":null,"a":${formatEntry("[0,4]")}}${" ".repeat(paddingBytes)}`;
  const { tensors, metadata } = decodeSafetensors(
    Buffer.concat([buildFile(header), storeArray(Float32Array.of(1.5)).bytes]),
  );
  expect([metadata, Object.keys(tensors), readStoredValues(tensors.a, "float32")[0]]).toEqual([{}, ["a"], 1.5]);
});

test("encoding round-trips, with every tensor aligned", async () => {
  const stored = fc
    .record({
      dtype: fc.constantFrom(...Object.keys(DTYPE_BYTES)),
      shape: fc.array(fc.nat(3), { maxLength: 3 }),
      fill: fc.nat(255),
    })
    .map(({ dtype, shape, fill }) => ({
      dtype,
      shape,
      bytes: Buffer.alloc(
        shape.reduce((a, b) => a * b, DTYPE_BYTES[dtype]),
        fill,
      ),
    }));
  const names = fc.string({ minLength: 1, unit: "grapheme" });
  const property = fc.property(fc.dictionary(names, stored), fc.dictionary(names, fc.string()), (tensors, metadata) => {
    const bytes = encodeSafetensors(tensors, metadata);
    const decoded = decodeSafetensors(bytes);
    expect(decoded).toEqual({ tensors, metadata });
    for (const tensor of Object.values(decoded.tensors))
      expect((tensor.bytes.byteOffset - bytes.byteOffset) % DTYPE_BYTES[tensor.dtype]).toBe(0);
  });
  await fc.assert(property, { seed: 1 });
});

test("a corrupted file either decodes or throws SafetensorsError", async () => {
  const validFile = encodeSafetensors(
    { weight: storeArray(Float32Array.of(1, 2)), bias: storeArray(Int16Array.of(3)) },
    { a: "b" },
  );
  expect([...readStoredValues(decodeSafetensors(validFile).tensors.weight, "float32")]).toEqual([1, 2]);
  const property = fc.property(fc.nat(validFile.length - 1), fc.nat(255), (index, byte) => {
    try {
      decodeSafetensors(validFile.with(index, byte));
    } catch (error) {
      expect(error).toBeInstanceOf(SafetensorsError);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("readHeader parses a 5 GB file without reading its data", async () => {
  const header = buildFile(`{"a":${formatEntry("[0,5000000000]", "[1250000000]")}}`);
  const path = join(createTestDirectory({ "model.safetensors": header }), "model.safetensors");
  truncateSync(path, header.length + 5e9);
  const span = { name: "a", dtype: "F32", shape: [1.25e9], start: header.length, end: header.length + 5e9 };
  expect((await readHeader(path)).tensors).toEqual([span]);
});
