import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { fetchBabylm } from "../../src/datasets/babylm.ts";
import { hashToFraction, splitIntoChunks } from "../../src/datasets/chunking.ts";
import { writeDemoData } from "../../src/datasets/demo.ts";
import { readDocuments } from "../../src/datasets/documents.ts";
import { hashWords, NgramIndex } from "../../src/datasets/ngram-index.ts";
import { findOverlaps } from "../../src/datasets/overlap.ts";
import { splitText } from "../../src/datasets/split.ts";
import { graderConfig } from "../../src/grader/config.ts";
import { createTestDirectory, requireDevelopmentData, runCli } from "../support/index.ts";

/** Lines of ten words, in which no 13-gram repeats. */
function generateProse(name, lineCount) {
  let state = Math.floor(hashToFraction(name) * 2 ** 31) + 1;
  const nextWord = () => {
    state = (state * 48271) % 2147483647;
    return `é${(state % 50_000).toString(36)}`;
  };
  return Array.from({ length: lineCount }, () => `${Array.from({ length: 10 }, nextWord).join(" ")}\n`).join("");
}

const readDirectoryText = (directory) =>
  readdirSync(directory)
    .map((name) => readFileSync(join(directory, name), "utf8"))
    .join("");
const sortLines = (text) => text.split("\n").sort().join("\n");

describe("overlap", () => {
  test("13 shared words overlap and 12 do not, regardless of case and whitespace", async () => {
    const words = generateProse("corpus", 10).split(/\s/);
    const createOverlappingText = (count) =>
      `before ${words
        .slice(7, 7 + count)
        .join("\r\n ")
        .toUpperCase()
        .normalize("NFD")} after`;
    const documents = [12, 13].map((count) => ({ id: `${count}`, text: createOverlappingText(count) }));
    const corpus = createTestDirectory({ "a.txt": generateProse("other", 10), "b.txt": generateProse("corpus", 10) });
    expect(await findOverlaps({ corpus, documents })).toEqual([{ id: "13", files: ["b.txt"], share: 1 / 3 }]);
  });

  test("finds a planted document that is long, short or unspaced", async () => {
    const han = String.fromCharCode(
      ...Array.from({ length: 400 }, (_, index) => 0x4e00 + ((index * index * 31) % 9000)),
    );
    const texts = { long: generateProse("planted", 6000), short: "just four little words", han: han.slice(101, 300) };
    const corpus = createTestDirectory({ "a.txt": `${generateProse("a", 99)}${texts.long}${texts.short}\n${han}` });
    const documents = Object.entries({ ...texts, clean: "just four other words" }).map(([id, text]) => ({ id, text }));
    const overlaps = await findOverlaps({ corpus, documents });
    expect(overlaps.map(({ id }) => id)).toEqual(["long", "short", "han"]);
    expect(overlaps[0].share).toBe(1);
  });

  test("the index agrees with a brute-force search", async () => {
    const words = fc.array(fc.constantFrom("a", "a", "a", "b"), { maxLength: 60, size: "max" });
    const property = fc.property(fc.array(words, { maxLength: 4 }), words, (documents, corpus) => {
      const ngramIndex = new NgramIndex(documents.map((documentWords) => hashWords(documentWords.join(" "))));
      ngramIndex.scan(hashWords(corpus.join(" ")));
      const expectedCounts = documents.map((documentWords) => {
        const length = Math.min(documentWords.length, 13);
        const ngrams = new Set(
          documentWords.slice(length - 1).map((_, index) => documentWords.slice(index, index + length).join("")),
        );
        return [...ngrams].filter((ngram) => corpus.join("").includes(ngram)).length;
      });
      expect([...ngramIndex.matchCounts]).toEqual(expectedCounts);
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test("independently decontaminated validation documents have no overlaps", async (context) => {
    const documents = await readDocuments(requireDevelopmentData(context, "babylm/validation.jsonl"));
    expect(await findOverlaps({ corpus: requireDevelopmentData(context, "babylm/corpus"), documents })).toEqual([]);
  });
});

test("chunks concatenate to the input and do not exceed maxBytes", async () => {
  const text = fc.string({
    unit: fc.constantFrom("a", "é", "🐕", "🐕🐕🐕🐕🐕", " ", "\n"),
    maxLength: 300,
    size: "max",
  });
  const property = fc.property(text, (text) => {
    const chunks = splitIntoChunks(text, { minBytes: 8, maxBytes: 32 }, "seed");
    expect(chunks.join("")).toBe(text);
    for (const chunk of chunks) expect(Buffer.byteLength(chunk)).toBeLessThanOrEqual(32);
  });
  await fc.assert(property, { seed: 1 });
});

describe("data split", () => {
  const sharedText = generateProse("quoted", 300);
  const SOURCE = {
    "Short Stories/a.txt": generateProse("a", 2000) + sharedText,
    "Short Stories/old/b.TXT": generateProse("b", 1000),
    "essays.md": sharedText + generateProse("c", 800),
  };
  const splitFiles = (files, options) =>
    splitText({ source: createTestDirectory(files), out: join(createTestDirectory(), "out"), ...options });

  test("keeps every line once, pins the corpus, and leaves no overlap", async () => {
    const source = createTestDirectory({
      ...SOURCE,
      "copy.md": SOURCE["essays.md"],
      "x.pdf": "%PDF",
      "__MACOSX/._a.txt": "\0",
    });
    const { code, json } = await runCli(["data", "split", source, "--out", createTestDirectory(), "--json"]);
    expect(code).toBe(0);
    expect(json.skipped.map(({ reason }) => reason)).toEqual(["not text", "duplicate"]);
    expect(json.overlapping).toBeGreaterThan(0);

    const [validation, pool] = [await readDocuments(json.validation.path), await readDocuments(json.pool.path)];
    const documents = [...validation, ...pool];
    const outputText = readDirectoryText(json.corpus.path) + documents.map(({ text }) => text).join("");
    expect(sortLines(outputText)).toBe(sortLines(Object.values(SOURCE).join("")));
    expect(documents.filter(({ text }) => sharedText.includes(text))).toEqual([]);
    expect(await findOverlaps({ corpus: json.corpus.path, documents })).toEqual([]);
    expect(pool.filter(({ genre }) => genre === "short_stories").length / pool.length).toBeCloseTo(0.75, 1);
    expect(statSync(join(json.pool.path, "..")).mode & 0o077).toBe(0);

    const { corpus_sha256 } = graderConfig.parse(JSON.parse(readFileSync(json.config, "utf8")));
    const hashes = readdirSync(json.corpus.path).map((name) => [
      name,
      computeSha256(readFileSync(join(json.corpus.path, name))),
    ]);
    expect(corpus_sha256).toEqual(Object.fromEntries(hashes));
  });

  test("the split is invariant to BOM, CRLF and NFD, and depends on the seed", async () => {
    const toWindowsText = (text) => `\ufeff${text.trimEnd().normalize("NFD").replaceAll("\n", "\r\n")}\r\n\r\n`;
    const { sha256 } = (await splitFiles(SOURCE)).corpus;
    const files = Object.fromEntries(Object.entries(SOURCE).map(([path, text]) => [path, toWindowsText(text)]));
    expect((await splitFiles(files)).corpus.sha256).toEqual(sha256);
    expect((await splitFiles(SOURCE, { seed: 1 })).corpus.sha256).not.toEqual(sha256);
  });

  test("reads a directory once despite symlink cycles", async () => {
    const source = createTestDirectory(SOURCE);
    for (const name of ["up", "up again"]) symlinkSync("..", join(source, "Short Stories", name));
    const { corpus } = await splitText({ source, out: join(createTestDirectory(), "out") });
    expect(corpus.sha256).toEqual((await splitFiles(SOURCE)).corpus.sha256);
  });

  test("writes the requested document counts", async () => {
    const { pool, validation } = await splitFiles(SOURCE, { pool: 31, validation: 7 });
    expect([pool.documents, validation.documents]).toEqual([31, 7]);
  });

  test.for([
    [{ "a.txt": "Too little.\n" }, {}, "too little"],
    [{ "a.docx": "PK" }, {}, "contains no text"],
    [{ "a.txt": Buffer.from("café au lait", "latin1") }, {}, "a.txt is not UTF-8"],
    [{ "a.txt": Buffer.from("plain words", "utf16le") }, {}, "a.txt is not UTF-8"],
    [{ "a.txt": generateProse("a", 3).repeat(500) }, {}, "appear only once"],
    [SOURCE, { pool: 10_000 }, "--pool (10000)"],
  ])("rejects invalid input and writes nothing: %#", async ([files, options, message]) => {
    const outputDirectory = join(createTestDirectory(), "out");
    await expect(splitFiles(files, { out: outputDirectory, ...options })).rejects.toThrow(message);
    expect(existsSync(outputDirectory)).toBe(false);
  });

  test("never overwrites a pool or writes into its source", async () => {
    await expect(splitFiles(SOURCE, { out: createTestDirectory({ "config.json": "{}" }) })).rejects.toThrow(
      "is not empty (contains config.json)",
    );
    const source = createTestDirectory(SOURCE);
    await expect(splitText({ source, out: join(source, "out") })).rejects.toThrow("is inside");
  });
});

describe("data babylm", () => {
  const FILES = {
    "big.train.txt": generateProse("big", 6000),
    "small.train.txt": generateProse("small", 2000),
    "big.dev": generateProse("big", 1000) + generateProse("big dev", 30_000),
    "small.dev": generateProse("small dev", 10_000).replaceAll("\n", " \n"),
  };
  const corpusSha256 = Object.fromEntries(
    ["big.train.txt", "small.train.txt"].map((name) => [name, computeSha256(FILES[name])]),
  );

  async function startMirror(getStatus = () => 200) {
    const requestedUrls = [];
    const server = createServer(({ url }, response) => {
      requestedUrls.push(url);
      response
        .writeHead(getStatus(requestedUrls.length), { "retry-after": "0" })
        .end(FILES[basename(url)] ?? "other text");
    });
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    onTestFinished(() => server.close().closeAllConnections());
    return { requestedUrls, endpoint: `http://127.0.0.1:${server.address().port}/` };
  }

  test("downloads pinned revisions with retries, then resumes and withholds a dev split", async () => {
    const { requestedUrls, endpoint } = await startMirror((requestNumber) => [429, 503][requestNumber - 1] ?? 200);
    const options = { out: createTestDirectory(), endpoint, corpusSha256 };
    const { corpus, validation } = await fetchBabylm(options);
    expect(requestedUrls.slice(3, 5)).toEqual([
      "/datasets/BabyLM-community/BabyLM-2026-Strict-Small/resolve/c92ab16b4f08858304b0815706065b3354d8fc0a/small.train.txt",
      "/datasets/BabyLM-community/BabyLM-dev/resolve/169f42e32d0aaf65ec6b91d55bafad27a3afc729/big.dev",
    ]);
    const documents = await readDocuments(validation);
    expect([documents.length, documents.filter(({ genre }) => genre === "small").length]).toEqual([169, 42]);
    expect(documents.at(-1).text).toMatch(/ \n$/);
    expect(await findOverlaps({ corpus, documents })).toEqual([]);

    const { dev } = await fetchBabylm({ ...options, devSplit: true });
    expect(requestedUrls).toHaveLength(6);
    const withheld = (await readDocuments(dev.documents)).map(({ text }) => text).join("");
    expect(sortLines(readDirectoryText(dev.corpus) + withheld)).toBe(sortLines(readDirectoryText(corpus)));

    writeFileSync(join(corpus, "big.train.txt"), "mine");
    await expect(fetchBabylm(options)).rejects.toThrow("not the official file");
    writeFileSync(join(corpus, "extra.train.txt"), "mine");
    await expect(fetchBabylm(options)).rejects.toThrow("extra.train.txt is not part of the official corpus");
  });

  test.for([
    [200, "not the pinned 8f3042f4"],
    [404, "could not download bnc_spoken.train.txt"],
    [503, "returned HTTP 503"],
  ])("writes nothing if the mirror responds %i without the official file", async ([status, message]) => {
    const outputDirectory = createTestDirectory();
    const env = { HF_ENDPOINT: (await startMirror(() => status)).endpoint, HF_TOKEN: "" };
    const { code, stderr } = await runCli(["data", "babylm", "--out", outputDirectory], { env });
    expect([code, readdirSync(outputDirectory)]).toEqual([2, []]);
    expect(stderr).toContain(message);
  });
});

test("the demo's documents cover four eras and are not in its corpus", async () => {
  const { corpus, validation, pool } = await writeDemoData(createTestDirectory());
  const documents = [...(await readDocuments(validation)), ...(await readDocuments(pool))];
  expect(new Set(documents.map(({ text }) => text)).size).toBe(44);
  expect(new Set(documents.map(({ genre }) => genre)).size).toBe(4);
  expect(await findOverlaps({ corpus, documents })).toEqual([]);
});
