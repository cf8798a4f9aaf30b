// Commands that require a concurrent service. All services listen on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, join } from "node:path";
import { computeSha256 } from "../../src/base/hash.ts";
import { packageRoot } from "../../src/base/paths.ts";
import { findFreePort, startPostgres } from "../../test/work/postgres.ts";
import { generateText, ONE_UNIT_ARENA, writeInputFile } from "./inputs.ts";
import { runTiltyard, startNode, startTiltyard, type Timing } from "./launch.ts";

/** Audits the `ngram` that `grade` trained. */
export async function measureAudit(cwd: string): Promise<Timing> {
  const port = await findFreePort();
  await using server = startNode(["ngram/src/lm/ngram/serve.ts"], cwd, {
    WEIGHTS_DIR: "result/output",
    PORT: `${port}`,
  });
  await server.waitUntilReady();
  return await runTiltyard(`audit http://127.0.0.1:${port} --documents data/private/heldout.jsonl`, cwd);
}

/** The command accepts only the official files, so this calls its function with the hashes of synthetic files. */
export async function measureDataBabylm(cwd: string, scale: number): Promise<Timing> {
  const files: Record<string, string> = {
    "a.train.txt": generateText(14_000 * scale),
    "a.dev": generateText(14_000 * scale),
  };
  await using mirror = createServer(({ url }, response) => response.end(files[basename(url!)])).listen(0, "127.0.0.1");
  await once(mirror, "listening");
  const options = {
    out: "official",
    endpoint: `http://127.0.0.1:${(mirror.address() as AddressInfo).port}`,
    corpusSha256: { "a.train.txt": computeSha256(files["a.train.txt"]!) },
  };
  const module = JSON.stringify(join(packageRoot, "src/datasets/babylm.ts"));
  const script = `await (await import(${module})).fetchBabylm(${JSON.stringify(options)})`;
  return await startNode(["--input-type=module", "--eval", script], cwd).waitForExit();
}

/** `elapsedMs` covers the whole season, as in `validator run`; `peakMib` is the worker's. */
export async function measureWorker(cwd: string): Promise<Timing> {
  await using postgres = await startPostgres({ durable: true });
  const workTable = `[work]\ndatabase_url = "${postgres.url}"\nfiles_port = ${await findFreePort()}\n`;
  writeInputFile(join(cwd, "remote/tiltyard.toml"), ONE_UNIT_ARENA + workTable);
  writeInputFile(join(cwd, "remote/state/worker-token"), computeSha256(cwd));
  await runTiltyard("validator import class --arena remote", cwd);
  await using workerProcess = startTiltyard("worker --arena remote --dir worker", cwd);
  const { elapsedMs } = await runTiltyard("validator run --once --arena remote", cwd);
  await workerProcess[Symbol.asyncDispose]();
  return { ...(await workerProcess.waitForExit()), elapsedMs };
}

export async function measureDashboard(cwd: string): Promise<Timing> {
  await using server = startTiltyard("dashboard --arena arena --port 0", cwd);
  return await server.waitUntilReady();
}
