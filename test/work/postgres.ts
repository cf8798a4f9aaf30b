// A temporary PostgreSQL cluster that listens on loopback.
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { findProgram } from "../../src/toolchain/programs.ts";

const DEBIAN_POSTGRES_ROOT = "/usr/lib/postgresql";
const initdb = findProgram(
  "initdb",
  existsSync(DEBIAN_POSTGRES_ROOT)
    ? readdirSync(DEBIAN_POSTGRES_ROOT).map((version) => join(DEBIAN_POSTGRES_ROOT, version, "bin"))
    : [],
);

export const postgresSkipReason = initdb ? undefined : "needs PostgreSQL's initdb (Debian: apt install postgresql)";

export async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** `durable` stores the cluster on disk and enables fsync, as in production. */
export async function startPostgres({ durable = false } = {}) {
  const dataDirectory = mkdtempSync(
    join(!durable && existsSync("/dev/shm") ? "/dev/shm" : tmpdir(), "tiltyard-postgres-"),
  );
  // PostgreSQL refuses to run as root.
  const getNobodyId = (flag) => Number(execFileSync("id", [flag, "nobody"]));
  const spawnOptions = {
    cwd: dataDirectory,
    ...(process.getuid() === 0 && { uid: getNobodyId("-u"), gid: getNobodyId("-g") }),
  };
  if (spawnOptions.uid) chownSync(dataDirectory, spawnOptions.uid, spawnOptions.gid);
  const initdbArguments = [
    "-D",
    dataDirectory,
    "-U",
    "tiltyard",
    "--auth=trust",
    "--no-sync",
    "--no-locale",
    "-E",
    "UTF8",
    "--wal-segsize=1",
  ];
  await promisify(execFile)(initdb, initdbArguments, spawnOptions);
  const port = await findFreePort();
  const settings = [`port=${port}`, "listen_addresses=127.0.0.1", "unix_socket_directories=", `fsync=${durable}`];
  // Delays WAL writes, so that a crash loses as many asynchronous commits as possible.
  if (!durable) settings.push("wal_writer_delay=10s");
  let server;

  const cluster = {
    url: `postgres://tiltyard@127.0.0.1:${port}/postgres`,
    async start() {
      const args = ["-D", dataDirectory, ...settings.flatMap((setting) => ["-c", setting])];
      server = spawn(join(dirname(initdb), "postgres"), args, { ...spawnOptions, stdio: ["ignore", "ignore", "pipe"] });
      const logLines = [];
      await new Promise((resolve, reject) => {
        server.on("exit", () => reject(new Error(logLines.join("\n"))));
        createInterface(server.stderr).on("line", (line) => {
          if (line.includes("ready to accept connections")) resolve();
          logLines.push(line);
        });
      });
    },
    /** Closes every connection. Unless `graceful`, simulates a crash, which loses unflushed commits. */
    async stop({ graceful = false } = {}) {
      if (server.kill(graceful ? "SIGINT" : "SIGQUIT")) await once(server, "exit");
    },
    async [Symbol.asyncDispose]() {
      await cluster.stop();
      rmSync(dataDirectory, { recursive: true });
    },
  };
  await cluster.start();
  return cluster;
}
