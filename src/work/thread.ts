import type { MessagePort } from "node:worker_threads";
import { Piscina } from "piscina";
import { Interrupted } from "../base/faults.ts";
import { type Handler, type HandlerSource, type JobOutcome, serializeJobResult } from "./work.ts";

const source: HandlerSource = Piscina.workerData;
const handler: Handler = await (await import(source.url)).createHandler(source.options);

/** Posts progress to `port`. Any message received on `port` aborts the job. */
export default async function runJob({ input, port }: { input: unknown; port: MessagePort }): Promise<JobOutcome> {
  const abortController = new AbortController();
  port.once("message", () => abortController.abort(new Interrupted("the job was stopped")));
  try {
    return await serializeJobResult(() =>
      handler(input, { signal: abortController.signal, onProgress: (progress) => port.postMessage(progress) }),
    );
  } finally {
    port.close();
  }
}
