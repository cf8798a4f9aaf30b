import { chmodSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { checkCorpusText, readCorpus, readExcerpts } from "../../src/datasets/corpus.ts";
import { MAX_DOCUMENT_BYTES, readDocuments } from "../../src/datasets/documents.ts";
import { isH100 } from "../../src/grader/checks/machine.ts";
import { scanEntry } from "../../src/grader/checks/static.ts";
import { createActivityRecorder, getActivityFindings } from "../../src/grader/checks/trace.ts";
import { loadGraderConfig } from "../../src/grader/config.ts";
import { computeTotals } from "../../src/grader/scoring/metrics.ts";
import { parseDistribution, parseScores, parseVocabulary } from "../../src/grader/scoring/responses.ts";
import { digestEntry, listEntryFiles, snapshotEntry } from "../../src/grader/snapshot.ts";
import { ARCHITECTURE, createEntryFiles } from "../support/entries.ts";
import { createTestDirectory } from "../support/index.ts";

describe("a snapshot", () => {
  const FILES = { "a/b": "x", "a.txt": "y", "serve.sh": "echo\n" };

  test("has the digest of the contract's test vector", async () => {
    const source = createTestDirectory(FILES);
    chmodSync(join(source, "serve.sh"), 0o700);
    const { digest } = await snapshotEntry({ source, destination: createTestDirectory() });
    expect(digest).toBe("10667776d5a090466ad7f66cb793efb78bcda0d659dee3d77a7dd7ae85193e7b");
  });

  test("for the Hub has no execute bits and no .gitattributes", async () => {
    const source = createTestDirectory({ ...FILES, ".gitattributes": "*.bin filter=lfs" });
    chmodSync(join(source, "serve.sh"), 0o755);
    expect(await digestEntry(source, { hub: true })).toBe(await digestEntry(createTestDirectory(FILES)));
  });

  test("converts internal symlinks to read-only copies", async () => {
    const [source, destination] = [createTestDirectory(FILES), createTestDirectory()];
    symlinkSync("../a.txt", join(source, "a/c"));
    symlinkSync("a", join(source, "d"));
    const { files } = await snapshotEntry({ source, destination });
    expect(files.map(({ path }) => path)).toEqual(["a/b", "a/c", "a.txt", "d/b", "d/c", "serve.sh"]);
    expect(readFileSync(join(destination, "d/c"), "utf8")).toBe("y");
    expect(statSync(join(destination, "d/c")).mode & 0o777).toBe(0o444);
  });

  test.for(["..", "../..", "missing", "link", "."])("rejects a symlink to %s", async (target) => {
    const source = createTestDirectory(FILES);
    symlinkSync(target, join(source, "a/link"));
    await expect(listEntryFiles(source)).rejects.toMatchObject({
      name: "EntrantFault",
      message: expect.stringMatching(/the link a\/link/),
    });
  });
});

test("missing evidence files produce notes, and an invalid architecture.json is an EntrantFault", async () => {
  const scanArchitecture = (text) =>
    scanEntry(createTestDirectory(createEntryFiles({ files: { "architecture.json": text } })));
  const notes = await scanArchitecture(
    `\uFEFF${JSON.stringify({ ...ARCHITECTURE, training_evidence_files: ["./train.sh", "../x"] })}`,
  );
  expect(notes).toEqual(['architecture.json lists "../x", which is not a file of the entry']);
  for (const text of ["{", "[]", Buffer.from([0xff])])
    await expect(scanArchitecture(text)).rejects.toMatchObject({
      name: "EntrantFault",
      message: expect.stringMatching(/^architecture.json/),
    });
});

test("a script saved with CRLF, or a byte-order mark before a command, fails the static scan", async () => {
  const scanFiles = (files) => scanEntry(createTestDirectory(createEntryFiles({ files })));
  await expect(scanFiles({ "train.sh": "#!/bin/bash\r\ntrue\r\n" })).rejects.toMatchObject({
    name: "EntrantFault",
    message: expect.stringMatching(/^train.sh, line 1: it has Windows line endings \(CRLF\)/),
  });
  await expect(scanFiles({ "serve.sh": "\uFEFFset -e\n" })).rejects.toThrow(/serve.sh, line 1: .*byte-order mark/);
  expect(await scanFiles({ "train.sh": "\uFEFF#!/bin/bash\ncat <<END\nmeant\r\nEND" })).toEqual([]);
});

describe("documents", () => {
  const readJsonl = (text) => readDocuments(join(createTestDirectory({ "d.jsonl": text }), "d.jsonl"));
  const formatLine = (fields) => JSON.stringify({ id: "a", genre: "g", text: "t", ...fields });

  test("parse identically with any line ending or byte-order mark", () => {
    const text = fc.string({ unit: "binary", minLength: 1 }).map((content) => `${content}\u2028 \r\n`.normalize());
    const fileFormat = fc.record({
      start: fc.constantFrom("", "\uFEFF", "\n"),
      end: fc.constantFrom("\n", "\r\n", "\r", " \n\n", "\n\uFEFF"),
    });
    return fc.assert(
      fc.asyncProperty(fc.array(text, { minLength: 1, maxLength: 4 }), fileFormat, async (texts, { start, end }) => {
        const documents = await readJsonl(
          start + texts.map((text, id) => formatLine({ id, text, extra: 1 })).join(end),
        );
        expect(documents).toEqual(texts.map((text, id) => ({ id: `${id}`, genre: "g", text })));
      }),
      { seed: 1, numRuns: 40 },
    );
  });

  test("have their genre normalised to NFC and trimmed", async () => {
    const documents = await readJsonl(
      ["café", "cafe\u0301", " café "].map((genre, id) => formatLine({ id, genre })).join("\n"),
    );
    expect(documents.map(({ genre }) => genre)).toEqual(["café", "café", "café"]);
  });

  test.for([
    [`${formatLine()}\n\n${formatLine()}`, /line 3: the id "a" is already used on line 1/],
    [`[${formatLine()}]`, /line 1: each line must be one JSON object/],
    ['{"id": "a", "text": secret}', /^(?!.*secret).*line 1.*not valid JSON/],
    [formatLine({ text: "" }), /line 1: text: it is empty/],
    [formatLine({ text: "e\u0301" }), /NFC/],
    [formatLine({ text: "\ud83d" }), /surrogate/],
    [formatLine({ genre: undefined }), /line 1: genre/],
    [formatLine({ text: "x".repeat(MAX_DOCUMENT_BYTES + 1) }), /exceeds 512 KiB/],
    ["\n", /contains no documents/],
    [formatLine({ id: "x".repeat(201) }), /line 1: id: it exceeds 200 characters/],
    ["\n".repeat(200_000) + formatLine(), /exceeds the limit of 200000 lines/],
  ])("are rejected with the line number and the cause (%#)", async ([text, message]) => {
    const error = await readJsonl(text).catch((error) => error);
    expect(error.name).toBe("InputError");
    expect(error.message).toMatch(message);
  });
});

test("a corpus excludes hidden files, and its excerpts are whole lines from across its files", async () => {
  const files = await readCorpus(
    createTestDirectory({ b: "bé\n".repeat(500), a: "ay\n".repeat(600), ".DS_Store": "x" }),
  );
  expect(files.map(({ name }) => name)).toEqual(["a", "b"]);
  const [first, second, ...remainingExcerpts] = await readExcerpts(files, 2, 50);
  expect([first, second, remainingExcerpts]).toEqual([
    expect.stringMatching(/^(ay\n)+$/),
    expect.stringMatching(/^(bé\n)+$/),
    [],
  ]);
  await expect(readCorpus(createTestDirectory({ "corpus/a": "x" }))).rejects.toThrow(/is not a file/);
  await expect(readCorpus(createTestDirectory({ a: "" }))).rejects.toThrow(/contains no text/);
  const symlinkDirectory = createTestDirectory();
  symlinkSync("gone", join(symlinkDirectory, "a"));
  await expect(readCorpus(symlinkDirectory)).rejects.toThrow(/a is a broken symbolic link/);
});

test("a corpus is validated as UTF-8 to its end, including characters that span chunks", async () => {
  const checkBytes = async (...parts) =>
    checkCorpusText(await readCorpus(createTestDirectory({ a: Buffer.concat(parts) })));
  const lines = Buffer.from("🐕🐕\n".repeat(150_000));
  for (const shift of [0, 1, 2, 3]) await checkBytes(Buffer.alloc(shift, "x"), lines);
  await expect(checkBytes(lines, Buffer.from("café\n", "latin1"))).rejects.toThrow(/line 150001: it is not UTF-8/);
});

test("reads every key of the original grader's config, and applies overrides", async () => {
  const original = {
    concurrency: 7,
    inference_timeout_seconds: 3601,
    request_timeout_seconds: 121,
    train_seconds: 3602,
    verifier_lifetime_seconds: 10_800,
    require_h100: true,
    expected_samples: 551,
    audit_positions: 501,
    causal_documents: 17,
    corpus_sha256: { "a.txt": "a".repeat(64) },
  };
  const path = join(createTestDirectory({ "config.json": JSON.stringify(original) }), "config.json");
  expect(await loadGraderConfig(path, { train_seconds: 9, concurrency: undefined })).toMatchObject({
    ...original,
    train_seconds: 9,
  });
  expect(
    ["NVIDIA H100 80GB HBM3, 81559 MiB", "NVIDIA H100 MIG, 40192 MiB", "NVIDIA A100, 81920 MiB"].map(isH100),
  ).toEqual([true, false, false]);
});

describe("responses", () => {
  const vocabulary = parseVocabulary({ tokens: ["61", "C3", "a9", null, "61"] });
  const parseSource = (source) =>
    parseScores({ source, json: JSON.parse(source) }, { text: Buffer.from("aé"), documentLabel: "d", vocabulary });

  test("may contain uppercase hex, duplicates, partial characters and log-probs at the limits", () => {
    expect([...parseSource('{"token_ids":[4,1,2],"logprobs":[1e-6,-9.9e29,0]}').ids]).toEqual([4, 1, 2]);
    expect(parseDistribution({ logprobs: [0, Number.NEGATIVE_INFINITY] }, 2)).toHaveLength(2);
    expect(parseVocabulary({ tokens: [null, "00".repeat(512)] })[1]).toHaveLength(512);
  });

  test.for(["", "6", "6g", "61 62", " ", "61\n", "00".repeat(513), 97])("may not contain the token %j", (token) => {
    expect(() => parseVocabulary({ tokens: ["61", token] })).toThrow(/plain hex: token 1/);
  });

  test.for([
    ["[0,1,2.0]", "[0,0,0]", /integer literal/],
    ["[0,1,2e0]", "[0,0,0]", /integer literal/],
    ["[0,3,1,2]", "[0,0,0,0]", /none of them special/],
    ['[0,"1",2]', "[0,0,0]", /must be integers/],
    ["[0,1,-2]", "[0,0,0]", /must be integers/],
    ["[0,1,2,0]", "[0,0,0,0]", /differs at byte 3/],
    ["[0,1,2]", "[0,0,1.1e-6]", /log-probs must be/],
    ["[0,1,2]", "[0,0,-1e30]", /log-probs must be/],
    ["[0,1,2]", "[0,0,null]", /log-probs must be/],
  ])("may not score %s as %s", ([ids, logprobs, rule]) => {
    expect(() => parseSource(`{"token_ids":${ids},"logprobs":${logprobs}}`)).toThrow(rule);
  });
});

test("bits per byte weights documents by size, with the standard error of a ratio", () => {
  const createLoss = (bytes, bits) => ({ bytes, tokens: 1, nats: bits * Math.LN2 });
  const { bpb, bpb_standard_error } = computeTotals([createLoss(100, 100), createLoss(300, 700)]);
  expect([bpb, bpb_standard_error]).toEqual([expect.closeTo(2, 12), expect.closeTo(0.5, 12)]);
});

test("an external connection fails its check after any number of loopback connections", () => {
  const { onAccess: recordAccess, activity } = createActivityRecorder("training");
  for (let port = 1; port < 1000; port++)
    recordAccess({ kind: "connection", host: port % 2 ? "127.0.0.1" : "::1", port });
  expect(getActivityFindings("training", activity)).toMatchObject([{ passed: true }]);
  recordAccess({ kind: "connection", host: "192.0.2.1", port: 443 });
  expect(getActivityFindings("training", activity)).toMatchObject([
    { check: "training_uses_only_corpus", passed: false, paths: ["192.0.2.1 port 443"] },
  ]);
});
