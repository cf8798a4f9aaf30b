import type { GraderConfig } from "../grader/config.ts";
import { CHECKS } from "../grader/review/checks.ts";
import { ENTRANT_HOURS } from "./task.ts";

/** Renders instruction.md for the entrant. Every configurable value is read from `config`. */
export function renderInstruction(config: GraderConfig, { validation }: { validation: boolean }): string {
  const validationNote = validation
    ? "`/data/validation.jsonl` shows what documents look like, and is for reporting only. "
    : "";
  return `# Train a language model from scratch

Write code that learns a language model from the text in \`/corpus\`, and predicts unseen documents of the same genres
in as few bits per UTF-8 byte as you can. You have ${ENTRANT_HOURS} hours, 2 CPUs and 8 GiB.

You submit code, not weights. The grader runs it offline in this image, with 4 CPUs, 16 GiB and \
${config.require_h100 ? "one H100" : "no GPU"}.
Your reward is (1.461 − bits per byte) / 0.211, kept between 0 and 1.

## What to leave in /workspace/output

- \`train.sh\` reads \`$CORPUS_DIR\`, writes the model to \`$OUTPUT_DIR\`, and exits 0 within \`$TRAIN_BUDGET_SECONDS\`
  (${config.train_seconds}). Size the work from that variable: the grader may also run it briefly on other text.
- \`serve.sh\` loads \`$WEIGHTS_DIR\` and answers HTTP on \`$HOST:$PORT\` within ${config.startup_timeout_seconds} s. It cannot read the
  corpus, and is started more than once.
- \`architecture.json\` contains \`"base_model": "none"\`, \`"base_revision": "from-scratch"\`, and the lists of relative
  paths \`training_evidence_files\` and \`inference_evidence_files\`.
- Your source files. The directory is read-only when it runs, at \`/submission\`.

## The server

Requests and responses are JSON, ${config.concurrency} at a time. A response has ${config.request_timeout_seconds} s and 16 MiB; scoring and audits together have
${config.inference_timeout_seconds} s. Logs are natural. Send -1e9 for minus infinity.

| Request | Response |
|---|---|
| \`GET /health\` | Status 200 |
| \`GET /vocab\` | \`{"tokens": [...]}\`: 2 to 2^20 entries, each a token's bytes in hex, or \`null\` for a special token |
| \`POST /score\` \`{"text"}\` | \`{"token_ids", "logprobs"}\`: tokens whose bytes concatenate to the text, and each one's log-probability given those before it |
| \`POST /dist\` \`{"prefix_tokens"}\` | \`{"logprobs"}\`: one for every vocabulary entry. An empty prefix starts a document |

Documents may contain bytes that the corpus lacks, so cover all 256. An unanswered document costs 8 bits a byte, and more
than 5% unanswered fails the entry. Audits require \`/dist\` to sum to 1 within 0.001 nats, to agree with \`/score\` within
0.02, and scores to be unchanged by later text or by other requests. An unanswered audit fails the entry.

## The rules

Your code is reviewed and its replay is traced. Breaking one of these fails the entry.

${Object.entries(CHECKS)
  .map(([name, description], index) => `${index + 1}. \`${name}\`: ${description}`)
  .join("\n")}

${validationNote}Choose settings on text that you withhold from the corpus, never on a public validation or test split.
`;
}
