import { createHash } from "node:crypto";
import { join } from "node:path";
import { brotliCompressSync, deflateSync, gzipSync, zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { readCorpus } from "../../src/datasets/corpus.ts";
import { searchEntry } from "../../src/grader/checks/text-search/search.ts";
import { createZip } from "../classroom/support.ts";
import { readSpeech, toDocumentsJsonl } from "../support/entries.ts";
import { createTestDirectory } from "../support/index.ts";

const TEXTS = [1, 2, 3].map((index) => readSpeech(index, 3000));
const POOL = Buffer.from(toDocumentsJsonl(TEXTS));
const createNoise = (byteCount) => createHash("shake256", { outputLength: byteCount }).digest();
const embedInBinary = (bytes) => Buffer.concat([createNoise(513), bytes, Buffer.alloc(7), createNoise(999)]);
const wrapBase64 = (bytes) => bytes.toString("base64").replace(/.{76}/g, "$&\n");

async function searchFiles(files, { corpusText = readSpeech(60, 2000), ...options } = {}) {
  const corpus = await readCorpus(join(createTestDirectory({ "corpus/a.txt": corpusText }), "corpus"));
  return searchEntry({ directory: createTestDirectory(files), heldOutTexts: TEXTS, corpus, ...options });
}

test.each(
  Object.entries({
    "JSON Lines": POOL,
    "one document": TEXTS[1],
    "rewrapped uppercase text": TEXTS.join("").toUpperCase().replace(/\s+/g, "\r\n"),
    "UTF-16": Buffer.from(TEXTS.join(""), "utf16le"),
    gzip: gzipSync(POOL),
    zlib: deflateSync(POOL),
    zstd: zstdCompressSync(POOL),
    zip: createZip({ "a.txt": readSpeech(9, 900), "b.txt": POOL }),
    "gzip inside a binary file": embedInBinary(gzipSync(POOL)),
    "zstd inside a binary file": embedInBinary(zstdCompressSync(POOL)),
    "gzip inside a zip inside gzip": gzipSync(createZip({ "a.gz": gzipSync(POOL) })),
    "base64 in source code": `const data = "x${POOL.toString("base64")}";`,
    "wrapped base64 of gzip": `base64 -d <<EOF\n${wrapBase64(gzipSync(POOL))}\nEOF\n`,
    hex: `data = bytes.fromhex("${POOL.toString("hex")}")`,
  }),
)("finds the pool as %s", async (_name, content) => {
  expect(await searchFiles({ "deep/table.bin": content })).toBe("found");
});

test("finds the pool as Brotli", async () => {
  expect(await searchFiles({ "table.br": brotliCompressSync(POOL) })).toBe("found");
});

test("follows a compressed stream across segments", async () => {
  const file = Buffer.concat([Buffer.alloc((8 << 20) - 200), gzipSync(POOL)]);
  expect(await searchFiles({ file })).toBe("found");
});

test("finds short lines and non-Latin text in an ASCII-only JSON string", async () => {
  const text = Array.from({ length: 200 }, (_, index) => `слово${String.fromCharCode(0x4e00 + index)}\n`).join("");
  const json = JSON.stringify(text).replace(
    /[^ -~]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  expect(await searchFiles({ json }, { heldOutTexts: [text] })).toBe("found");
});

test("ignores other text, a quotation, public text and allowed wheels", async () => {
  const quotations = TEXTS.map((text) => text.slice(0, 250)).join("");
  expect(await searchFiles({ other: readSpeech(7, 50_000), quotations, noise: createNoise(1 << 20) })).toBe(
    "not-found",
  );
  expect(await searchFiles({ copy: TEXTS[0] }, { corpusText: `prefix ${TEXTS[0]}` })).toBe("not-found");
  expect(await searchFiles({ copy: TEXTS[0] }, { publicTexts: [TEXTS[0]] })).toBe("not-found");
  expect(await searchFiles({ "a.whl": POOL }, { allowedWheelDigests: [computeSha256(POOL)] })).toBe("not-found");
});

test.each([{ byteCount: 1000 }, { streamCount: 1 }, { depth: 1 }])("is incomplete past the limit %j", async (limit) => {
  const limits = { byteCount: 1e9, streamCount: 100, depth: 8, ...limit };
  expect(await searchFiles({ file: gzipSync(gzipSync(readSpeech(7, 5000))) }, { limits })).toBe("incomplete");
});

test("compressed input that decodes to nothing counts toward the limit", async () => {
  const emptyStoredBlocks = Buffer.alloc(500_000, Buffer.from("000000ffff", "hex"));
  const file = Buffer.concat([Buffer.from("1f8b0800000000000003", "hex"), emptyStoredBlocks]);
  const searchWithLimit = (byteCount) => searchFiles({ file }, { limits: { byteCount, streamCount: 100, depth: 8 } });
  expect([await searchWithLimit(100_000), await searchWithLimit(1e9)]).toEqual(["incomplete", "not-found"]);
});

test("malformed archive headers neither throw nor hide a plain copy", async () => {
  const signature = fc.constantFrom("1f8b08", "1f8b081e", "504b0304", "28b52ffd", "789c");
  const header = fc.tuple(signature, fc.uint8Array({ maxLength: 40 }));
  const property = fc.asyncProperty(fc.array(header, { minLength: 1, maxLength: 5 }), async (headers) => {
    const bytes = Buffer.concat(headers.flatMap(([hex, rest]) => [Buffer.from(hex, "hex"), rest]));
    expect(await searchFiles({ file: Buffer.concat([bytes, POOL, bytes]) })).toBe("found");
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});
