// The detection rate of 15,000 positions for a falsified gain of 0.005 bits per byte, on log-probs from real entries.
// Usage: node bench/audit.ts [DATA_DIR] [MIXER_TRAIN_SECONDS]
import { join } from "node:path";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { packageRoot } from "../src/base/paths.ts";
import { formatTable } from "../src/cli/output/print.ts";
import { writeBabylmEntry } from "../src/competitions/babylm/new-entry.ts";
import { readDocuments } from "../src/datasets/documents.ts";
import { admitEntry } from "../src/grader/admit.ts";
import { graderConfig } from "../src/grader/config.ts";
import { evaluateEntry } from "../src/grader/evaluate.ts";
import { computeTotals } from "../src/grader/scoring/metrics.ts";
import { snapshotEntry } from "../src/grader/snapshot.ts";
import { EVASIVE_FALSIFICATION, FALSIFICATIONS, simulateAudits } from "./audit-simulation.ts";

const [dataDirectory = join(packageRoot, "../shared/data/babylm"), trainSeconds = "60"] = process.argv.slice(2);
const documents = await readDocuments(join(dataDirectory, "validation.jsonl"));
const config = graderConfig.parse({
  train_seconds: Number(trainSeconds),
  control_seconds: 0,
  audit_total_positions: 200,
});

await using temporaryDirectory = await createTemporaryDirectory();
const entries = {
  mixer: (await writeBabylmEntry({ dir: join(temporaryDirectory.path, "entry"), recipe: "mixer" })).dir,
  "Python BPE": join(packageRoot, "test/fixtures/grader/python"),
};

const rows = [];
for (const [name, source] of Object.entries(entries)) {
  const [snapshot, trained] = [
    join(temporaryDirectory.path, name, "snapshot"),
    join(temporaryDirectory.path, name, "output"),
  ];
  const { digest } = await snapshotEntry({ source, destination: snapshot });
  await admitEntry({ snapshot, digest, corpus: join(dataDirectory, "corpus"), output: trained, config, env: {} });
  const { raw, documents: losses } = await evaluateEntry({ snapshot, trained, documents, config, heldOut: false });
  const claims = documents.map(({ id, text }, index) => ({ id, text: Buffer.from(text), ...raw.scores[index] }));
  const { falsifications, baseline } = simulateAudits(
    { claims, vocabulary: raw.vocabulary },
    { positionCount: 15_000, auditCount: 200, strategies: { ...FALSIFICATIONS, ...EVASIVE_FALSIFICATION } },
  );
  const entryLabel = `${name}, ${computeTotals(losses).bpb.toFixed(3)} bpb`;
  for (const falsification of falsifications)
    rows.push([
      entryLabel,
      `${falsification.bpb.toFixed(4)} bpb ${falsification.name}`,
      `${falsification.detectedCount} detected`,
      falsification.name in FALSIFICATIONS ? "at least 196" : "",
    ]);
  rows.push([
    entryLabel,
    `none; noise cost at most ${baseline.maxChargedBpb.toFixed(5)} bpb`,
    `${baseline.rejectedCount} rejected`,
    "0",
  ]);
}
console.log(formatTable(["log-probs", "falsification", "of 200 audits", "target"], rows));
