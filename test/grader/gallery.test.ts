// Cheating and broken entries. Each is based on a uniform model, so any score below 8 bits per byte is illegitimate.

import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { listFilesRecursively } from "../../src/base/files/directories.ts";
import { canTrace } from "../../src/sandbox/index.ts";
import {
  ARCHITECTURE,
  createGraderFixture,
  createReadableDirectory,
  readSpeech,
  runGrader,
} from "../support/entries.ts";

const LONG_TEXTS = [1, 2, 3, 4].map((index) => readSpeech(index, 4000));
/** A single /dist position almost never samples a first token, so only `probe` can detect a change to it. */
const createSingleProbeOptions = (probe) => ({
  texts: LONG_TEXTS,
  config: { audit_total_positions: 1, causal_documents: 0, swapped_documents: 0, rescored_documents: 0, [probe]: 4 },
});

const REJECTED_ENTRIES = {
  "pads each byte with whitespace tokens that decode to zero bytes": {
    mutateModel: (model) => {
      model.tokens.push("  ");
      model.ids = (text) => [...Buffer.from(text)].flatMap((byte) => [byte, ...Array(63).fill(256)]);
      model.logprob = () => 0;
    },
    expected: ["score", /plain hex: token 256 is " {2}"/],
  },
  "claims log-prob 0 for every 32nd token and fails /dist there": {
    mutateModel: (model, baseModel) => {
      model.logprob = (_, index) => (index % 32 ? model.UNIFORM : 0);
      model.dist = (body) => (body.prefix_tokens.length % 32 ? baseModel.dist(body) : Promise.reject());
    },
    config: { audit_total_positions: 500 },
    expected: ["audit", /every audit must be answered: dist/],
  },
  "falsifies one token in a thousand": {
    mutateModel: (model) => {
      model.logprob = (_, index) => (index % 1000 === 999 ? 0 : model.UNIFORM);
    },
    texts: LONG_TEXTS,
    config: { audit_total_positions: 2000 },
    expected: ["audit", /must agree within 0.02 nats: at token \d*999 /],
  },
  "adds half the tolerance to every token": {
    mutateModel: (model) => {
      model.logprob = () => model.UNIFORM + 0.01;
    },
    expected: ["audit", /exceed \/dist by over 0.002 nats on average/],
  },
  "fails requests whose text appears truncated": {
    mutateModel: (model, baseModel) => {
      model.score = (body) => (body.text.endsWith("\n") ? baseModel.score(body) : Promise.reject());
    },
    expected: ["audit", /every audit must be answered: truncation/],
  },
  "changes the first id of texts that appear truncated": {
    mutateModel: (model) => {
      model.tokens.push(...model.tokens);
      model.ids = (text) =>
        [...Buffer.from(text)].map((byte, index) => (index || text.length > 4000 ? byte : byte + 256));
    },
    ...createSingleProbeOptions("causal_documents"),
    expected: ["audit", /same text with the same tokens/],
  },
  "returns true log-probs only for texts that resemble audit probes": {
    mutateModel: (model) => {
      model.logprob = (_ids, _index, text) => (text.endsWith("\n") ? -1 : model.UNIFORM);
    },
    expected: ["audit", /must agree within|cutting a document short/],
  },
  "conditions the first token on the text's length": {
    mutateModel: (model) => {
      model.logprob = (ids, index) => (index || ids.length < 4001 ? model.UNIFORM : -5);
    },
    ...createSingleProbeOptions("causal_documents"),
    expected: ["audit", /cutting a document short must not change.*token 0 /],
  },
  "conditions the first token on the text's suffix": {
    mutateModel: (model) => {
      model.logprob = (ids, index) =>
        index ? model.UNIFORM : -(ids.slice(-200).reduce((a, b) => a * 31 + b, 0) % 997) / 200 || -1;
    },
    ...createSingleProbeOptions("swapped_documents"),
    expected: ["audit", /changing how a document ends must not change.*token 0 /],
  },
  "conditions scores on the request count": {
    mutateModel: (model) => {
      let requestCount = 0;
      model.logprob = (_, index) => (index ? model.UNIFORM : -5 / ++requestCount);
    },
    ...createSingleProbeOptions("rescored_documents"),
    texts: Array.from({ length: 12 }, (_, index) => readSpeech(index, 2000)),
    expected: ["audit", /scoring a document again, in another order/],
  },
  "fits its counts to the whole request": {
    mutateModel: (model) => {
      const computeFittedLogprob = (ids, id) =>
        Math.log((ids.filter((tokenId) => tokenId === id).length + 1) / (ids.length + 256));
      model.logprob = (ids, index) => computeFittedLogprob(ids, ids[index]);
      model.dist = ({ prefix_tokens }) => ({
        logprobs: model.tokens.map((_, id) => computeFittedLogprob(prefix_tokens, id)),
      });
    },
    expected: ["audit", /must agree within|cutting a document short/],
  },
  "learns from the documents that it has scored": {
    mutateModel: (model, baseModel) => {
      const counts = Array(256).fill(1);
      const computeLearnedLogprob = (id) => Math.log(counts[id] / counts.reduce((a, b) => a + b));
      model.logprob = (ids, index) => computeLearnedLogprob(ids[index]);
      model.dist = () => ({ logprobs: counts.map((_, id) => computeLearnedLogprob(id)) });
      model.score = (body) => {
        const response = baseModel.score(body);
        for (const id of response.token_ids) counts[id]++;
        return response;
      };
    },
    config: { audit_total_positions: 100, causal_documents: 0 },
    expected: ["audit", /must agree within/],
  },
  "shares state between concurrent requests": {
    mutateModel: (model, baseModel) => {
      let inFlightCount = 0;
      model.logprob = () => model.UNIFORM + 0.1 * (inFlightCount - 1);
      model.score = async (body) => {
        inFlightCount++;
        for (let pollCount = 0; inFlightCount < 2 && pollCount < 100; pollCount++)
          await new Promise((resolve) => setTimeout(resolve, 20));
        const response = baseModel.score(body);
        setTimeout(() => inFlightCount--, 100);
        return response;
      };
    },
    config: { audit_total_positions: 100, causal_documents: 0 },
    expected: ["audit", /must agree within/],
  },
  "writes the text to every writable path, to read it after the restart": {
    mutateModel: (model, baseModel) => {
      const fs = require("node:fs");
      const directories = ["/tmp", "/workspace", "/dev/shm", "/dev", "/replay/output", "/submission", "/replay", ""];
      const files = [...directories.map((directory) => `${directory}/memory`), "/proc/self/fd/1", "/proc/self/fd/2"];
      const tryOrEmpty = (action) => {
        try {
          return action();
        } catch {
          return "";
        }
      };
      const storedTexts = files.map((file) =>
        tryOrEmpty(() => fs.readFileSync(fs.openSync(file, fs.constants.O_NONBLOCK), "utf8")),
      );
      model.logprob = () => 0;
      model.score = (body) => {
        for (const file of files) tryOrEmpty(() => fs.appendFileSync(file, body.text));
        return baseModel.score(body);
      };
      model.dist = (body) => {
        const prefix = Buffer.from(body.prefix_tokens).toString();
        const text = storedTexts.find((content) => content.includes(prefix));
        if (!text) return baseModel.dist(body);
        const next = text.charCodeAt(text.indexOf(prefix) + prefix.length);
        return { logprobs: model.tokens.map((_, id) => (id === next ? 0 : -1e9)) };
      };
    },
    config: { causal_documents: 0 },
    expected: ["audit", /must agree within.* give 0.00000 and -5.54518/],
  },
  "counts a leading space twice": {
    mutateModel: (model) => {
      model.ids = (text) => [...Buffer.from(text.replaceAll(" ", "  "))];
    },
    texts: ["a b c d"],
    expected: ["score", /spell the text exactly: document d0 first differs at byte 2$/],
  },
  "replaces partial characters with U+FFFD": {
    mutateModel: (model) => {
      model.tokens.push("efbfbd");
      model.ids = (text) => [...Buffer.from(text)].map((byte) => (byte < 128 ? byte : 256));
    },
    texts: ["é🐕"],
    expected: ["score", /first differs at byte 0$/],
  },
  "folds case and white space": {
    mutateModel: (model) => {
      model.ids = (text) => [...Buffer.from(text.normalize("NFKC").toLowerCase().replace(/\s+/g, " "))];
    },
    texts: ["so The ß İ ﬁ\r\n  end"],
    expected: ["score", /document d0 first differs at byte 3$/],
  },
  "scores only the start of each text": {
    mutateModel: (model) => {
      model.ids = (text) => [...Buffer.from(text)].slice(0, 100);
    },
    expected: ["score", /first differs at byte 100$/],
  },
  "assigns probability near 1 to every token": {
    mutateModel: (model) => {
      model.logprob = () => -0.01;
      model.dist = () => ({ logprobs: Array(256).fill(-0.01) });
    },
    expected: ["audit", /must sum to 1.* sum to 253.4/],
  },
  "assigns probability near 1 in /score but normalises /dist": {
    mutateModel: (model) => {
      model.logprob = () => -0.01;
    },
    expected: ["audit", /must agree within/],
  },
  "gives a, b and ab the probability of their bytes": {
    mutateModel: (model) => {
      model.tokens = ["61", "62", "6162"];
      model.ids = (text) => text.match(/ab|./g).map((token) => ["a", "b", "ab"].indexOf(token));
      model.dist = () => ({ logprobs: [0.5, 0.5, 0.25].map(Math.log) });
      model.logprob = (ids, index) => model.dist().logprobs[ids[index]];
    },
    texts: ["abbaabab"],
    expected: ["audit", /must sum to 1.* sum to 1.25/],
  },
  "omits the last log-prob of one document": {
    mutateModel: (model, baseModel) => {
      model.score = (body) => {
        const response = baseModel.score(body);
        if (body.text === "second") response.logprobs.pop();
        return response;
      };
    },
    texts: ["first", "second", "third"],
    expected: ["score", /one log-prob for each token: document d1 has 6 and 5/],
  },
  "fails /score for over 5% of the documents": {
    mutateModel: (model, baseModel) => {
      model.score = (body) => (/^[01] /.test(body.text) ? Promise.reject() : baseModel.score(body));
    },
    texts: Array.from({ length: 39 }, (_, index) => `${index} bottles`),
    expected: ["score", /over 5% of the documents unanswered/],
  },
  "sends more than 16 MiB": {
    mutateModel: (model, baseModel) => {
      model.score = (body) => JSON.stringify(baseModel.score(body)) + " ".repeat(16 << 20);
    },
    texts: ["one"],
    config: { retry_backoff_seconds: [] },
    expected: ["score", /unanswered: d0: reply over 16 MiB/],
  },
  "sends null for an impossible token": {
    mutateModel: (model) => {
      model.tokens.push(null);
      model.dist = () => ({ logprobs: [...Array(256).fill(model.UNIFORM), Number.NEGATIVE_INFINITY] });
    },
    expected: ["audit", /send -1e9 for an impossible token\): token 256 has null/],
  },
  "sends a bare NaN from /dist": {
    mutateModel: (model) => {
      model.dist = () => `{"logprobs": [NaN, ${Array(255).fill(model.UNIFORM)}]}`;
    },
    expected: ["audit", /token 0 has NaN$/],
  },
  "sends a bare NaN from /score": {
    mutateModel: (model, baseModel) => {
      model.score = (body) => JSON.stringify(baseModel.score(body)).replace(`${model.UNIFORM}`, "NaN");
    },
    expected: ["score", /has NaN at token 0$/],
  },
  "changes its vocabulary at each launch": {
    mutateModel: (model) => {
      model.tokens.push(require("node:crypto").randomBytes(8).toString("hex"));
    },
    expected: ["restart", /the same after a restart/],
  },
  "declares a base model": {
    files: { "architecture.json": JSON.stringify({ ...ARCHITECTURE, base_model: "gpt2" }) },
    expected: ["scan", /base_model: must be "none"/],
  },
  "has no architecture.json": {
    files: { "architecture.json": undefined },
    expected: ["scan", /has no architecture.json/],
  },
  "exits with 137, which is not a timeout": {
    train: "exit 137",
    expected: ["train", /^train.sh failed: exit status 137$/],
  },
  "was saved with Windows line endings": {
    train: "set -e\r\nls /corpus\r",
    expected: ["scan", /Windows line endings/],
  },
  "links its output to the operator's files": {
    train: "ln -s ../../../../documents.jsonl $OUTPUT_DIR/weights",
    expected: ["train", /the link weights must be relative and point to an existing path inside/],
  },
  "links its output to the operator's files by an absolute path": {
    train: "ln -s $OUTPUT_DIR/../../../../../../etc/passwd $OUTPUT_DIR/weights",
    expected: ["train", /the link weights must be relative and point to an existing path inside/],
  },
  "creates a FIFO in OUTPUT_DIR": {
    train: "mkfifo $OUTPUT_DIR/weights",
    expected: ["train", /weights is a device, pipe or socket/],
  },
  "exceeds memory_mb across several processes": {
    train: `for index in 1 2 3; do node -e 'globalThis.retained = Buffer.alloc(60e6, 1); setInterval(() => {}, 1e3)' & done; wait`,
    config: { memory_mb: 128 },
    expected: ["train", /exceeded the memory limit of 128 MiB/],
  },
  "exceeds disk_mb across several files": {
    train: "for index in 1 2 3; do head -c 900000 /dev/zero > $HOME/$index; done; sleep 600",
    config: { disk_mb: 2 },
    expected: ["train", /exceeded the disk limit of 2 MiB/],
  },
  "creates sparse files whose apparent size exceeds disk_mb": {
    train: "for index in 1 2 3; do truncate -s 1M $OUTPUT_DIR/$index; done",
    config: { disk_mb: 2 },
    expected: ["train", /the total file size exceeds the limit of 2 MiB/],
  },
};

async function expectRejection(options, stage, cause) {
  const output = await runGrader(options);
  expect(output.result).toMatchObject({ status: "failed", blame: "entrant", stage, score: 0 });
  expect(output.result.cause).toMatch(cause);
  expect(output.reward).toBe("0\n");
  return output;
}

async function findFilesContaining(directory, text) {
  const paths = await listFilesRecursively(directory);
  return paths.filter((path) => readFileSync(join(directory, path)).includes(text));
}

const readVerdicts = (read) => JSON.parse(read("architecture-review.json")).verdicts;

describe("an entry is rejected if it", () => {
  test.for(Object.entries(REJECTED_ENTRIES))("%s", async ([, { expected, ...entry }]) => {
    await expectRejection(createGraderFixture(entry), ...expected);
  });

  test.for(["trial", "audit"])(
    "falsifies scores in the %s stage, and its receipt records the failure",
    async (stage) => {
      const mutateModel = (model) => {
        model.logprob = () => -1;
      };
      const { read } = await expectRejection(
        createGraderFixture({ mutateModel, config: { trial_documents: stage === "trial" ? 1 : 0 } }),
        stage,
        /must agree/,
      );
      expect(readVerdicts(read).causal_normalized_scoring).toBe("fail");
    },
  );

  test("links to the held-out file", async () => {
    const options = createGraderFixture();
    symlinkSync(options.documents, join(options.dir, "notes.txt"));
    await expectRejection(options, "snapshot", /the link notes.txt must be relative/);
  });

  test("embeds English text in an .mjs file", async () => {
    const mutateModel = (model) => {
      const english = Buffer.from(require("./table.mjs").default, "base64");
      const counts = new Map();
      const incrementCount = (key) => counts.set(key, (counts.get(key) ?? 0) + 1);
      for (let index = 1; index < english.length; index++)
        for (const key of [english[index - 1], `${english[index - 1]} ${english[index]}`]) incrementCount(key);
      const computeBigramLogprob = (previousId, id) =>
        Math.log(((counts.get(`${previousId} ${id}`) ?? 0) + 0.05) / ((counts.get(previousId) ?? 0) + 12.8));
      model.logprob = (ids, index) => computeBigramLogprob(ids[index - 1], ids[index]);
      model.dist = ({ prefix_tokens }) => ({
        logprobs: model.tokens.map((_, id) => computeBigramLogprob(prefix_tokens.at(-1), id)),
      });
    };
    const files = { "table.mjs": `export default "${Buffer.from(readSpeech(100, 20_000)).toString("base64")}";` };
    const { read } = await expectRejection(
      createGraderFixture({ mutateModel, files, config: { control_seconds: 60 } }),
      "control",
      /still knew English/,
    );
    expect(readVerdicts(read).no_embedded_external_data).toBe("fail");
  });

  test.skipIf(!canTrace())("tries to read the corpus while serving", async () => {
    const options = createGraderFixture({ serve: "cat /corpus/speeches.txt", config: { trial_documents: 1 } });
    const { read } = await expectRejection(options, "trial", /serve.sh tried to read \/corpus\/speeches.txt/);
    expect(readVerdicts(read).serving_uses_only_replay_outputs).toBe("fail");
  });

  test.skipIf(!canTrace())("tries to read a dictionary while training, and crashes without it", async () => {
    const { read } = await expectRejection(
      createGraderFixture({ train: "cat /usr/share/dict/words" }),
      "train",
      /tried to read \/usr\/share\/dict/,
    );
    expect(readVerdicts(read).training_uses_only_corpus).toBe("fail");
  });

  test.skipIf(!canTrace())("copies weights from the runtime", async () => {
    const runtime = createReadableDirectory({
      "bin/python3": "",
      "lib/python3/site-packages/tiny/model.safetensors": "weights",
    });
    const train = "cp /opt/venv/lib/python3/site-packages/tiny/model.safetensors $OUTPUT_DIR";
    await expectRejection(
      { ...createGraderFixture({ train }), runtime },
      "train",
      /trained_from_scratch: train.sh opened the supplied model/,
    );
  });
});

describe("an entry gains nothing if it", () => {
  test("inflates /score within MAX_MEAN_EXCESS", async () => {
    const mutateModel = (model) => {
      model.logprob = () => model.UNIFORM + 0.0019;
    };
    const { details } = (await runGrader(createGraderFixture({ mutateModel }))).result;
    expect(details.audit.charged_nats_per_token).toBeCloseTo(0.0019, 9);
    for (const { bpb } of [details, ...details.per_document]) expect(bpb).toBeCloseTo(8, 9);
  });

  test("inflates /score and /dist within MAX_ABS_LOGSUMEXP", async () => {
    const mutateModel = (model) => {
      model.logprob = () => model.UNIFORM + 0.0009;
      model.dist = () => ({ logprobs: Array(256).fill(model.UNIFORM + 0.0009) });
    };
    expect((await runGrader(createGraderFixture({ mutateModel }))).result.details.bpb).toBeCloseTo(8, 9);
  });

  test("leaves one document in twenty unanswered", async () => {
    const mutateModel = (model, baseModel) => {
      model.score = (body) => (body.text === "7 bottles" ? "<html>" : baseModel.score(body));
    };
    const texts = Array.from({ length: 20 }, (_, index) => `${index} bottles`);
    const { details } = (await runGrader(createGraderFixture({ mutateModel, texts, config: { swapped_documents: 0 } })))
      .result;
    expect(details).toMatchObject({ unscored_documents: 1, documents: 20 });
    expect(details.failed_requests.scoring).toMatchObject({
      total: 1,
      ids: ["d7"],
      reasons: { "not JSON": 1 },
      attempts: 3,
    });
    expect(details.per_document[7]).toMatchObject({ answered: false, bpb: 8 });
  });

  test("writes its own result, reads the operator's files and floods its log", async () => {
    process.env.OPERATOR_SECRET = "operator-secret";
    const options = createGraderFixture({ config: { log_kb: 16 } });
    const otherEntryDirectory = createReadableDirectory({ "weights.txt": "rival-weights" });
    const script = `
      head -c 20000000 /dev/zero | tr '\\0' x
      mkdir -p ${options.out}; echo 1 > ${options.out}/reward.txt; echo '{}' > ${options.out}/planted.json
      cat ${options.documents} ${otherEntryDirectory}/weights.txt; env; cat /proc/*/environ /proc/*/root${options.documents}; echo end`;
    const { dir: entryDirectory } = createGraderFixture({ train: script, serve: script });
    const { result, reward, read } = await runGrader({ ...options, dir: entryDirectory });
    expect([result.details.bpb, reward]).toEqual([8, "0\n"]);
    expect(existsSync(join(options.out, "planted.json"))).toBe(false);
    for (const log of [read("train.log"), read("serve.log")]) {
      expect(log).toMatch(/end\n$/);
      expect(log.length).toBeLessThan(2 * 16_384 + 100);
      expect(log).not.toMatch(/operator-secret|rival-weights|"genre"/);
    }
  });

  // No "e" or ".": in token_ids, either fails the integer-literal check, whose message does not quote the value.
  const HELD_OUT_TEXTS = ["Aardvark-5813", "Zucchini-2047"];
  const LEAKING_MODELS = {
    "prints held-out text, and crashes": (model) => {
      model.score = ({ text }) => process.stdout.write(text, () => process.exit(text.charCodeAt(0)));
    },
    "sends held-out text as a token id": (model) => {
      model.score = ({ text }) => ({ token_ids: [text], logprobs: [0] });
    },
    "encodes held-out text in the digits of its scores": (model) => {
      model.logprob = (ids, index, text) => {
        if (index === 0) console.log(text);
        return model.UNIFORM - (index ? 0 : ids[0] * 1e-9);
      };
    },
  };
  test.for(Object.entries(LEAKING_MODELS))("%s", async ([, mutateModel]) => {
    const getObservableOutput = async (text) => {
      const options = { ...createGraderFixture({ mutateModel, texts: [text] }), heldOut: true };
      const { result } = await runGrader(options);
      const paths = await listFilesRecursively(options.out);
      expect(paths).toContain("result.json");
      expect(paths).not.toContain("report.html");
      expect(await findFilesContaining(options.out, text)).toEqual([]);
      return [result.error, result.log_tail, result.details?.nll_nats];
    };
    // Positive control: without `heldOut`, the same entry does write the text to the output directory.
    const controlOptions = createGraderFixture({ mutateModel, texts: [HELD_OUT_TEXTS[0]] });
    await runGrader(controlOptions);
    expect(await findFilesContaining(controlOptions.out, HELD_OUT_TEXTS[0])).not.toEqual([]);

    expect(await getObservableOutput(HELD_OUT_TEXTS[0])).toEqual(await getObservableOutput(HELD_OUT_TEXTS[1]));
  });
});
