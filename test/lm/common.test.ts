import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { countBytes, readCorpus, splitCorpus } from "../../src/lm/corpus.ts";
import { getTrainingBudget } from "../../src/lm/environment.ts";
import { PrefixCache } from "../../src/lm/prefix-cache.ts";
import { BYTE_VOCABULARY, startServer } from "../../src/lm/server.ts";
import { createTestDirectory } from "../support/index.ts";

const createDocument = (genre, text) => ({ genre, start: 0, bytes: Buffer.from(text) });

describe("corpus", () => {
  test("readCorpus reads every non-hidden file and rejects an empty corpus", () => {
    const corpus = readCorpus(
      createTestDirectory({ "b.train.txt": "bb", "a.txt": "a", ".hidden": "x", "inner/c.txt": "c" }),
    );
    expect(corpus).toEqual([createDocument("a", "a"), createDocument("b", "bb")]);
    expect(() => readCorpus(createTestDirectory({ "a.txt": "" }))).toThrow("contains no text");
  });

  test("splitCorpus partitions the text into bounded documents at character boundaries", async () => {
    const part = fc.tuple(fc.constantFrom("a line\n", "é", "語", "\n"), fc.nat(20_000));
    const property = fc.property(fc.array(part, { maxLength: 5 }), fc.nat(50_000), (parts, withheldBytes) => {
      const text = `x${parts.map(([piece, repeatCount]) => piece.repeat(repeatCount)).join("")}`;
      const { training, withheld } = splitCorpus([createDocument("a", text)], { withheldBytes });
      const sortedDocuments = [...training, ...withheld].sort((a, b) => a.start - b.start);
      expect(training).not.toEqual([]);
      expect(sortedDocuments.map(({ bytes }) => bytes.toString()).join("") === text).toBe(true);
      for (const { bytes } of sortedDocuments) expect(bytes.length).toBeLessThanOrEqual(32_768);
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test("splitCorpus withholds contiguous spans in proportion to file size", () => {
    const files = [
      createDocument("a", "one line\n".repeat(900_000)),
      createDocument("b", "one line\n".repeat(300_000)),
    ];
    const { withheld } = splitCorpus(files, { withheldBytes: 1_000_000 });
    const filterByGenre = (name) => withheld.filter(({ genre }) => genre === name);
    expect(countBytes(filterByGenre("a")) / 750_000).toBeCloseTo(1, 1);
    expect(countBytes(filterByGenre("b")) / 250_000).toBeCloseTo(1, 1);
    const starts = new Set(filterByGenre("a").map(({ start }) => start));
    expect(filterByGenre("a").filter(({ start, bytes }) => !starts.has(start + bytes.length))).toHaveLength(6);
  });
});

describe("getTrainingBudget", () => {
  test("computes the deadline from REPLAY_START, minus a margin", () => {
    expect(getTrainingBudget({ TRAIN_BUDGET_SECONDS: "100", REPLAY_START: "1000" }, 1_030_000).deadlineMs).toBe(
      1_094_000,
    );
    expect(getTrainingBudget({ TRAIN_BUDGET_SECONDS: "100" }, 5000).deadlineMs).toBe(98_000);
    expect(getTrainingBudget({ TRAIN_BUDGET_SECONDS: "1" }, 0).deadlineMs).toBe(600);
  });

  test.each(["abc", "0", "-5", "Infinity"])("rejects TRAIN_BUDGET_SECONDS=%s", (seconds) => {
    expect(() => getTrainingBudget({ TRAIN_BUDGET_SECONDS: seconds })).toThrow("must be a positive number");
  });
});

describe("startServer", () => {
  async function startMockServer() {
    const model = {
      vocabulary: [...BYTE_VOCABULARY, null],
      score: (text) => ({ tokens: text, logprobs: new Float64Array(text.length).fill(-1) }),
      dist(prefix) {
        if (prefix.length) throw new Error("broken model");
        return [0, Number.NEGATIVE_INFINITY];
      },
    };
    const server = await startServer(model, { host: "127.0.0.1", port: 0, log() {} });
    onTestFinished(() => server.close());
    return async (path, body) => {
      const response = await fetch(
        `http://127.0.0.1:${server.address().port}${path}`,
        body && { method: "POST", body },
      );
      return { status: response.status, ...(await response.json()) };
    };
  }

  test("serves /vocab, /score and /dist in the replay contract's format", async () => {
    const sendRequest = await startMockServer();
    expect((await sendRequest("/vocab")).tokens.slice(-2)).toEqual(["ff", null]);
    expect(await sendRequest("/score", '{"text":"é"}')).toEqual({
      status: 200,
      token_ids: [195, 169],
      logprobs: [-1, -1],
    });
    expect((await sendRequest("/dist", '{"prefix_tokens":[]}')).logprobs).toEqual([0, -1e9]);
  });

  test.each([
    ["/score", "{", 400, "not valid UTF-8 JSON"],
    ["/score", "null", 400, "text must be"],
    ["/score", '{"text":"\\ud800"}', 400, "text must be"],
    ["/dist", '{"prefix_tokens":[256]}', 400, "non-special token ids"],
    ["/dist", '{"prefix_tokens":["1"]}', 400, "token ids"],
    ["/dist", '{"prefix_tokens":[1]}', 500, "broken model"],
    ["/scores", "{}", 404, "unknown route"],
  ])("returns an error status and cause for %s %s", async (path, body, status, cause) => {
    const sendRequest = await startMockServer();
    expect(await sendRequest(path, body)).toEqual({ status, error: expect.stringContaining(cause) });
  });

  test("rejects a request body that exceeds 16 MiB", async () => {
    const sendRequest = await startMockServer();
    expect((await sendRequest("/score", " ".repeat(2 ** 24 + 1))).status).toBe(413);
  });
});

test("PrefixCache returns the state of the longest cached prefix, and stays within its capacity", async () => {
  const prefixes = fc.array(fc.array(fc.nat(1), { maxLength: 5 }), { maxLength: 40, size: "max" });
  const property = fc.property(prefixes, fc.integer({ min: 1, max: 4 }), (prefixes, capacity) => {
    const states = [];
    const prefixCache = new PrefixCache(() => states[states.push({ consumed: "" }) - 1], capacity);
    for (const prefix of prefixes) {
      const text = prefix.join("");
      const matchLengths = states
        .filter(({ consumed }) => text.startsWith(consumed))
        .map(({ consumed }) => consumed.length);
      const { state, cachedLength } = prefixCache.acquire(prefix);
      expect(cachedLength).toBe(Math.max(0, ...matchLengths));
      if (cachedLength) expect(state.consumed).toBe(text.slice(0, cachedLength));
      state.consumed = text;
    }
    expect(states.length).toBeLessThanOrEqual(capacity);
  });
  await fc.assert(property, { seed: 1 });
});
