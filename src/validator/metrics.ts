import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { collectDefaultMetrics, Gauge, Registry } from "prom-client";
import { getArenaPaths } from "../arena/config.ts";
import { startListening } from "../base/listen.ts";
import { ENTRY_STATUSES } from "../ladder/entry.ts";
import { findDiskProblem } from "./health.ts";
import type { Validator } from "./validator.ts";
import type { WeightsHealth } from "./weights/setter.ts";

/** Serves `/metrics` for Prometheus, and `/health`, which responds 200, or 503 with the list of problems. */
export async function serveMetrics(
  { contexts, log, config, watchdog }: Validator,
  weightsHealth: WeightsHealth,
  { host, port }: { host: string; port: number },
): Promise<AsyncDisposable> {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const createGauge = (name: string, help: string, ...labelNames: string[]) =>
    new Gauge({ name: `tiltyard_${name}`, help, labelNames, registers: [registry] });
  const entryCountGauge = createGauge("entries", "Entries, by status", "competition", "status");
  const eventCountGauge = createGauge("events", "Events published", "competition");
  const pausedGauge = createGauge("paused", "1 while the queue is paused", "competition");
  const duelOpenGauge = createGauge("duel_open", "1 while a duel is in progress", "competition");
  const weightsTimestampGauge = createGauge(
    "weights_set_timestamp_seconds",
    "When weights were last sent; 0 if not since start-up",
  );

  const app = new Hono()
    .get("/metrics", async (httpContext) => {
      for (const { state, store } of contexts) {
        const { competition, row } = state;
        const counts = state.entries.countByStatus();
        for (const status of ENTRY_STATUSES) entryCountGauge.set({ competition, status }, counts[status] ?? 0);
        eventCountGauge.set({ competition }, store.getHead().seq);
        pausedGauge.set({ competition }, Number(row.paused !== null));
        duelOpenGauge.set({ competition }, Number(row.duel !== null));
      }
      weightsTimestampGauge.set((weightsHealth.setAtMs ?? 0) / 1000);
      return httpContext.body(await registry.metrics(), 200, { "Content-Type": registry.contentType });
    })
    .get("/health", async (httpContext) => {
      const problems = contexts.flatMap(({ state }) =>
        state.row.paused ? `${state.competition}: ${state.row.paused}` : [],
      );
      if (weightsHealth.error) problems.push(`weights: ${weightsHealth.error}`);
      const loopProblem = watchdog.findProblem();
      if (loopProblem) problems.push(`main loop: ${loopProblem}`);
      for (const name of ["state", "records"] as const) {
        const diskProblem = await findDiskProblem(getArenaPaths(config.dir)[name]);
        if (diskProblem) problems.push(`${name} directory: ${diskProblem}`);
      }
      return httpContext.json({ healthy: problems.length === 0, problems }, problems.length ? 503 : 200);
    });
  const server = await startListening(
    createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false })),
    host,
    port,
  );
  log.info({ url: server.url }, "serving /metrics and /health");
  return server;
}
