import { stringify } from "smol-toml";
import { OFFICIAL_CORPUS_PATH } from "../datasets/babylm.ts";
import { OFFICIAL_CORPUS_SHA256 } from "../datasets/official-corpus.ts";
import type { GraderConfig } from "../grader/config.ts";
import { REVIEW_VARIABLES } from "../grader/review/settings.ts";
import { HUGGING_FACE_URL } from "../hub/open.ts";

export const ENTRANT_HOURS = 4;

/** The original task's value, for one hour of training and one hour of scoring. */
export const VERIFIER_LIFETIME_SECONDS = 10_800;

/** Harbor's timeout exceeds the grader's by this margin, so that the grader reports a timeout first. */
const VERIFIER_GRACE_SECONDS = 900;

/** Uses the original task's resources. The original rents a GPU from the verifier; here its container requests one. */
export function renderTaskToml(config: GraderConfig): string {
  const gpu = config.require_h100 ? { gpus: 1, gpu_types: ["H100"] } : {};
  const task = {
    version: "1.0",
    artifacts: ["/workspace/output"],
    metadata: { category: "machine-learning", difficulty: "hard", tags: ["babylm", "language-modelling", "tiltyard"] },
    agent: { timeout_sec: ENTRANT_HOURS * 3600 },
    environment: { cpus: 2, memory_mb: 8192, build_timeout_sec: 1800 },
    verifier: {
      timeout_sec: (config.verifier_lifetime_seconds ?? VERIFIER_LIFETIME_SECONDS) + VERIFIER_GRACE_SECONDS,
      environment_mode: "separate",
      user: "root",
      env: Object.fromEntries(REVIEW_VARIABLES.map((name) => [name, `\${${name}:-}`])),
      environment: { cpus: 4, memory_mb: 16_384, network_mode: "public", build_timeout_sec: 1800, ...gpu },
    },
  };
  return `${stringify(task).trimEnd()}\n`;
}

/**
 * The original task's image plus Node, whose binary links against libatomic.so.1. The entrant and the grader share it,
 * so their runtimes are identical.
 */
const BASE_IMAGE = `FROM pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev libatomic1 && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir numpy==2.2.6 tokenizers==0.22.1 safetensors==0.5.3
COPY --from=node:26-bookworm-slim /usr/local/ /usr/local/
`;

/** Dockerfile instructions that download the official corpus to `directory` at build time. */
function renderCorpusDownloads(directory: string): string {
  return Object.entries(OFFICIAL_CORPUS_SHA256)
    .map(
      ([name, hash]) =>
        `ADD --checksum=sha256:${hash} --chmod=644 ${HUGGING_FACE_URL}/${OFFICIAL_CORPUS_PATH}/${name} ${directory}/${name}\n`,
    )
    .join("");
}

export function renderEntrantDockerfile({
  hasCustomCorpus,
  validation,
}: {
  hasCustomCorpus: boolean;
  validation: boolean;
}): string {
  const corpus = hasCustomCorpus ? "COPY corpus /corpus\n" : `RUN mkdir /corpus\n${renderCorpusDownloads("/corpus")}`;
  const documents = validation ? "COPY validation.jsonl /data/validation.jsonl\n" : "";
  return `${BASE_IMAGE}${corpus}${documents}RUN mkdir -p /workspace/output\nWORKDIR /workspace\n`;
}

/**
 * Harbor builds the verifier image from `tests/` and uploads nothing later, so the image copies the whole directory.
 */
export function renderVerifierDockerfile({ hasCustomCorpus }: { hasCustomCorpus: boolean }): string {
  return `${BASE_IMAGE}RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap strace g++ && rm -rf /var/lib/apt/lists/*
COPY tiltyard /tests/tiltyard
RUN cd /tests/tiltyard && npm install --omit=dev --ignore-scripts && node bin/tiltyard.js setup
${hasCustomCorpus ? "" : renderCorpusDownloads("/tests/corpus")}COPY . /tests
ENV ENTRY_RUNTIME=/opt/conda
`;
}
