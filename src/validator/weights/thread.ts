// Weights are set from a dedicated thread, so that a duel that blocks the main thread cannot delay them.
import { parentPort, workerData } from "node:worker_threads";
import { getErrorMessage } from "../../base/faults.ts";
import { sleep } from "../../base/timers.ts";
import { IncompatibleRuntimeError, type Wallet } from "../../chain/chain.ts";
import { type ChainOptions, openChain } from "../../chain/open.ts";
import type { RewardConfig } from "../state/competition-state.ts";
import { Database } from "../state/database.ts";
import { WeightSetter, type WeightsEvent } from "./setter.ts";

export interface WeightsThreadData {
  chain: ChainOptions;
  wallet: Wallet;
  databasePath: string;
  rewardConfigs: RewardConfig[];
  intervalBlocks: number;
  pollMs: number;
}

export type WeightsThreadMessage = WeightsEvent | { type: "incompatible-runtime"; message: string };

const data: WeightsThreadData = workerData;
const postEvent = (event: WeightsThreadMessage) => parentPort!.postMessage(event);
// The parent's only message requests a final poll, so that the last king is paid before `--once` exits.
const shutdown = new AbortController();
parentPort!.once("message", () => shutdown.abort());

await using chain = await openChain(data.chain);
using database = new Database(data.databasePath, "read");
const setter = new WeightSetter({
  ...data,
  chain,
  database,
  signer: await chain.loadSigner(data.wallet),
  onEvent: postEvent,
});

let isFailing = false;
for (let isLastPoll = false; !isLastPoll;) {
  isLastPoll = shutdown.signal.aborted;
  try {
    await setter.poll();
    if (isFailing) postEvent({ type: "recovered" });
    isFailing = false;
  } catch (error) {
    const type = error instanceof IncompatibleRuntimeError ? "incompatible-runtime" : "error";
    postEvent({ type, message: getErrorMessage(error) });
    isFailing = true;
  }
  await sleep(data.pollMs, shutdown.signal).catch(() => {});
}
