import { workerData } from "node:worker_threads";
import { setThreads } from "../../../tensor/index.ts";
import { GradientPool } from "./gradient-pool.ts";

setThreads(1);
const pool = new GradientPool(workerData.poolConfig);
pool.attachSharedMemory(workerData.memory);
while (!pool.isStopped) pool.accumulateGradient();
