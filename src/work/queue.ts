// The protocol between a validator and its workers: one PostgreSQL schema per arena, one pg-boss queue per job kind.
import { PgBoss } from "pg-boss";
import { getErrorMessage, HarnessFault, InputError } from "../base/faults.ts";
import type { Progress } from "../base/progress.ts";
import type { Job, JobOutcome } from "./work.ts";

/** The interval at which a worker announces itself and renews its jobs. */
export const HEARTBEAT_INTERVAL_MS = 2000;
const QUERY_TIMEOUT_MS = 60_000;

/** A job's input or result as a string, because `jsonb` reorders keys and rejects some characters. */
export interface JobPayload {
  json: string;
}

/** Persisted as a completed job's output, so its keys are part of the stored format. */
export interface StoredJobResult {
  settled: JobOutcome;
  /** The digests of the blobs that the job stored, all uploaded to the validator. */
  stored: string[];
  worker: string;
}

/** LISTEN/NOTIFY payloads by recipient. They only reduce polling latency, and may be lost. */
export interface Notifications {
  workers: { queue: string };
  validator: { finished: string } | { id: string; progress: Progress } | { worker: string; offers: string[] };
}

export interface Log {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

export interface QueueAddress {
  databaseUrl: string;
  /** Letters, digits and `_`. */
  schema: string;
}

export interface Queue extends AsyncDisposable {
  boss: PgBoss;
  /** Makes all earlier writes durable. */
  flush(): Promise<void>;
  notify<Recipient extends keyof Notifications>(recipient: Recipient, message: Notifications[Recipient]): void;
}

const sanitizeTag = (need: string) => need.replace(/[^\w.-]/g, "_");

export function getQueueName({ needs, isExclusive }: Omit<Job, "input">): string {
  return [isExclusive ? "alone" : "shared", ...needs.map(sanitizeTag).sort()].join("/");
}

export const isExclusiveQueue = (queue: string) => queue.startsWith("alone");

export function canServeQueue(queue: string, offers: string[]): boolean {
  const [, ...needs] = queue.split("/");
  return needs.every((need) => offers.some((offer) => sanitizeTag(offer) === need));
}

/** A connection failure to a host with several addresses has a `code` and an empty message. */
export function formatDatabaseError(error: unknown): string {
  return `the job database cannot be used: ${getErrorMessage(error) || (error as NodeJS.ErrnoException).code}`;
}

/** Connects as `side`. After a reconnect, `onMessage` is called with no argument, since notifications may be lost. */
export async function openQueue<Side extends keyof Notifications>(
  { databaseUrl, schema }: QueueAddress,
  side: Side,
  { onMessage, onError }: { onMessage(message?: Notifications[Side]): void; onError(error: unknown): void },
): Promise<Queue> {
  if (!/^postgres(ql)?:\/\//.test(databaseUrl))
    throw new InputError("the database URL must have the form postgres://user@host/database");
  const driverOptions = { connectionString: databaseUrl, max: 2, keepAlive: true, query_timeout: QUERY_TIMEOUT_MS };
  const boss = new PgBoss({
    ...driverOptions,
    schema,
    application_name: `tiltyard ${side}`,
    migrate: side === "validator",
    // The validator calls `supervise()` itself, so that a database outage does not expire live workers' jobs.
    supervise: false,
    monitorIntervalSeconds: 1,
    schedule: false,
    registerInstance: false,
    openTelemetry: { enabled: false },
  });
  boss.on("error", onError);
  await using cleanup = new AsyncDisposableStack();
  cleanup.defer(() => boss.stop({ graceful: false }));
  const database = boss.getDb();
  // The WAL is sequential, so one synchronous commit flushes all earlier ones.
  const flush = async () =>
    void (await database.executeSql(
      `SET LOCAL synchronous_commit = on; UPDATE ${schema}.version SET version = version`,
    ));
  try {
    // A crash may then lose the last half second of inserts, claims and results, all of which are retried.
    await database.setSessionStatements!(["SET synchronous_commit = off"]);
    await boss.start();
    if (side === "validator") await flush();
    const onNotification = (payload: string) => onMessage(JSON.parse(payload));
    const listener = await database.listen!(`${schema}_${side}`, onNotification, () => onMessage());
    cleanup.defer(() => listener.close());
  } catch (error) {
    throw new HarnessFault(formatDatabaseError(error));
  }
  const pendingNotifications = new Set<Promise<unknown>>();
  cleanup.defer(async () => void (await Promise.all(pendingNotifications)));
  const resources = cleanup.move();
  return {
    boss,
    flush,
    notify(recipient, message) {
      const notification = database
        .executeSql("SELECT pg_notify($1, $2)", [`${schema}_${recipient}`, JSON.stringify(message)])
        .catch(() => {})
        .finally(() => pendingNotifications.delete(notification));
      pendingNotifications.add(notification);
    },
    [Symbol.asyncDispose]: () => resources.disposeAsync(),
  };
}
