import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { createServer } from "node:net";
import { Worker } from "node:worker_threads";
import { describe, expect, onTestFinished, test } from "vitest";
import { canTrace, launchProgram } from "../../src/sandbox/index.ts";
import { buildGpuArguments } from "../../src/sandbox/system.ts";
import { createTailBuffer } from "../../src/sandbox/tail-buffer.ts";
import { parseAccess } from "../../src/sandbox/trace.ts";
import { createReadableDirectory, findProcessesByMarker, formatDaemonCommand } from "../support/entries.ts";

const LIMITS = { memoryBytes: 1 << 30, processes: 64, diskBytes: 1 << 24, logBytes: 1 << 16 };

const createProgram = (script, overrides = {}) => ({
  command: ["bash", "-c", script],
  cwd: "/",
  env: { PATH: "/usr/bin:/bin" },
  mounts: [],
  tmpfsPaths: ["/tmp"],
  ...overrides,
  limits: { ...LIMITS, ...overrides.limits },
});

async function runScript(script, overrides, options) {
  await using running = await launchProgram(createProgram(script, overrides), options);
  return { ...(await running.exited), log: running.getLog() };
}

describe.for([true, false])("isolated: %s", (isolated) => {
  test("returns the exit status, stdout and stderr, and writes through a mount", async () => {
    const source = createReadableDirectory();
    const overrides = {
      mounts: [{ source, target: "/out", writable: true }],
      env: { PATH: "/usr/bin:/bin", OUT: "/out" },
    };
    const result = await runScript("echo one; echo two > /dev/stderr; touch $OUT/output; exit 7", overrides, {
      isolated,
    });
    expect(result).toEqual({ cause: "exit", status: 7, log: "one\ntwo\n" });
    expect(readdirSync(source)).toEqual(["output"]);
  });

  test("stop() kills every process", async () => {
    const marker = randomUUID();
    await using running = await launchProgram(createProgram(`(exec -a ${marker} sleep 600) & echo ready; wait`), {
      isolated,
    });
    await expect.poll(running.getLog, { timeout: 60_000 }).toBe("ready\n");
    expect(await running.stop()).toEqual({ cause: "stopped" });
    await expect.poll(() => findProcessesByMarker(marker)).toEqual([]);
  });
});

test("a program runs as nobody, without capabilities, inherited descriptors or access to the outer sandbox", async () => {
  const script = `
    id -u; grep -E 'NoNewPrivs|CapEff' /proc/self/status | tr -d '\\t'; ls /proc/$$/fd | xargs
    cat /proc/[0-9]*/comm | grep -cE 'strace|node'; ls -d /stage /root /home /usr/share/doc /etc/shadow 2>/dev/null
    unshare --user true 2>/dev/null || echo no namespaces`;
  const { log } = await runScript(script, { onAccess: canTrace() ? () => {} : undefined });
  expect(log).toMatch(/^65534\nCapEff:0+\nNoNewPrivs:1\n0 1 2( 3)?\n0\nno namespaces\n$/);
});

test("only tmpfs directories are writable, and each launch starts with them empty", async () => {
  const overrides = { mounts: [{ source: createReadableDirectory(), target: "/mounted" }] };
  const script =
    "for path in /mounted /usr/bin /etc /dev /dev/shm /tmp /; do test -e $path/m && echo found; touch $path/m 2>/dev/null && echo $path; done";
  for (const _ of [1, 2]) expect((await runScript(script, overrides)).log).toBe("/dev/shm\n/tmp\n");
});

test("keyring, System V shared memory and io_uring system calls fail with ENOSYS", async (context) => {
  context.skip(!existsSync("/usr/bin/python3") || process.arch !== "x64", "needs /usr/bin/python3 on x64");
  const pythonSource =
    "import ctypes; c = ctypes.CDLL(None, use_errno=True); print(*[(c.syscall(n, 0, 0, 0, 0, 0), ctypes.get_errno())[1] for n in (248, 249, 250, 29, 425)])";
  expect((await runScript(`python3 -c '${pythonSource}'`)).log).toBe("38 38 38 38 38\n");
});

async function startHostServer() {
  const host = { port: 0, connectionCount: 0 };
  const server = createServer(() => host.connectionCount++).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  return Object.assign(host, { port: server.address().port });
}

test("a sandboxed program cannot connect to a server on the host", async () => {
  const host = await startHostServer();
  const { status } = await runScript(`echo > /dev/tcp/127.0.0.1/${host.port}`);
  expect([status, host.connectionCount]).toEqual([1, 0]);
});

test("a trace reports the program's file accesses and failed connections, and none of bubblewrap's", async (context) => {
  context.skip(!canTrace(), "needs strace (Debian: apt install strace)");
  const host = await startHostServer();
  const { port } = host;
  const accesses = [];
  const onAccess = (access) => accesses.push(access);
  const result = await runScript(`cd /tmp; touch 'a "b'; cat missing; echo > /dev/tcp/127.0.0.1/${port}`, { onAccess });
  expect([result.status, host.connectionCount]).toEqual([1, 0]);
  expect(accesses).toContainEqual({ kind: "connection", host: "127.0.0.1", port });
  expect(accesses).toContainEqual({ kind: "file", path: '/tmp/a "b', opened: true });
  expect(accesses).toContainEqual({ kind: "file", path: "/tmp/missing", opened: false });
  expect(accesses.filter(({ path }) => /stage|newroot/.test(path))).toEqual([]);
});

test("the process limit is enforced", async () => {
  const script = `exec /bin/sh -c 'for n in $(seq 40); do sleep 600 & echo $n; done'`;
  const { status, log } = await runScript(script, { limits: { processes: 16 } });
  expect(status).not.toBe(0);
  expect(log.match(/^\d+$/gm).length).toBeGreaterThan(8);
  expect(log.match(/^\d+$/gm).length).toBeLessThan(16);
});

test("tmpfs files count towards the memory limit", async () => {
  const script =
    "for path in /tmp /dev/shm; do for n in 1 2 3; do head -c 15000000 /dev/zero > $path/$n; done; done; sleep 600";
  expect(await runScript(script, { limits: { memoryBytes: 64 << 20 } })).toMatchObject({ cause: "memory" });
});

test("a sandbox that cannot start throws HarnessFault", async () => {
  const error = await runScript("true", { cwd: "/missing" }).catch((error) => error);
  expect([error.name, error.message]).toEqual(["HarnessFault", expect.stringMatching(/missing.*--no-sandbox/)]);
});

test("a relay that cannot start throws HarnessFault and leaves no server running", async () => {
  const [marker, execPath] = [randomUUID(), process.execPath];
  onTestFinished(() => {
    process.execPath = execPath;
  });
  process.execPath = "/bin/false";
  const error = await runScript(`exec -a ${marker} sleep 600`, { port: 8000 }).catch((error) => error);
  expect([error.name, error.message]).toEqual(["HarnessFault", expect.stringMatching(/relay status/)]);
  expect(findProcessesByMarker(marker)).toEqual([]);
});

test("without isolation, a host path under a tmpfs target is not translated", async () => {
  const env = { PATH: "/usr/bin:/bin", LIBRARY: "/tmp/cache/library" };
  expect((await runScript("echo $LIBRARY", { env }, { isolated: false })).log).toBe("/tmp/cache/library\n");
});

test("a sandbox is killed when the thread that started it terminates", async () => {
  const marker = randomUUID();
  const moduleUrl = new URL("../../src/sandbox/index.ts", import.meta.url).href;
  const program = JSON.stringify(createProgram(`${formatDaemonCommand(marker)} echo ready; sleep 600`));
  const source = `import(${JSON.stringify(moduleUrl)}).then(({ launchProgram }) => launchProgram(${program})).then(() => require("node:worker_threads").parentPort.postMessage(1))`;
  const worker = new Worker(source, { eval: true, env: { ...process.env, TMPDIR: createReadableDirectory() } });
  await once(worker, "message");
  expect(findProcessesByMarker(marker)).not.toEqual([]);
  await worker.terminate();
  await expect.poll(() => findProcessesByMarker(marker), { timeout: 10_000 }).toEqual([]);
});

test("parseAccess reports IPv4 and IPv6 destinations, and ignores connect on a UDP socket", () => {
  const toHexEscapes = (text) => Buffer.from(text).toString("hex").replace(/../g, "\\x$&");
  const v4 = `{sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("${toHexEscapes("192.0.2.1")}")}`;
  const v6 = `{sa_family=AF_INET6, sin6_port=htons(53), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "${toHexEscapes("2001:db8::1")}", &sin6_addr)}`;
  const failureSuffix = "= -1 ENETUNREACH (Network is unreachable)";
  expect(parseAccess(`7  connect(3<TCP:[1]>, ${v4}, 16) ${failureSuffix}`)).toEqual({
    kind: "connection",
    host: "192.0.2.1",
    port: 443,
  });
  expect(parseAccess(`7  sendto(3<UDPv6:[1]>, ""..., 9, 0, ${v6}, 28) ${failureSuffix}`)).toEqual({
    kind: "connection",
    host: "2001:db8::1",
    port: 53,
  });
  expect(parseAccess(`7  connect(3<UDP:[1]>, ${v4}, 16) ${failureSuffix}`)).toBeUndefined();
});

test("only NVIDIA's compute devices are passed through, with /sys", async () => {
  expect(await runScript("test -d /sys/bus", { gpu: true })).toMatchObject({ status: 0 });
  const args = buildGpuArguments(["nvidia0", "nvidiactl", "nvidia-uvm", "nvidia-modeset", "sda"]);
  expect(args.filter((_, index) => args[index - 1] === "--dev-bind")).toEqual([
    "/dev/nvidia0",
    "/dev/nvidiactl",
    "/dev/nvidia-uvm",
  ]);
});

test("a tail buffer retains only the last limitBytes bytes", () => {
  const log = createTailBuffer(5);
  for (const chunk of ["abc", "defghijklmno", "p", "q"]) log.append(Buffer.from(chunk));
  expect(log.getText()).toBe("mnopq");
});
