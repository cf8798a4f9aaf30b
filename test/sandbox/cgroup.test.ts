// Apart from the last test, a plain directory stands in for the cgroup file system.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createMemoryCgroup, findParentCgroup } from "../../src/sandbox/cgroup.ts";
import { launchProgram } from "../../src/sandbox/index.ts";
import { createTestDirectory } from "../support/index.ts";

test.for([
  ["an unlimited cgroup's parent", "0::/slice/scope", {}, "slice"],
  ["the root cgroup", "0::/", { "cgroup.subtree_control": "cpu memory\n" }, ""],
  ["none if the process's cgroup has a limit", "0::/slice/scope", { "slice/scope/memory.max": "4096\n" }, undefined],
  ["none without the memory controller", "0::/slice/scope", { "slice/cgroup.subtree_control": "pids\n" }, undefined],
  ["none on cgroups v1", "4:memory:/slice/scope", {}, undefined],
])("findParentCgroup returns %s", async ([, membership, files, expectedPath]) => {
  const defaults = { "slice/cgroup.subtree_control": "memory pids\n", "slice/scope/memory.max": "max\n" };
  const root = createTestDirectory({ membership, ...defaults, ...files });
  const parent = await findParentCgroup(root, join(root, "membership"));
  expect(parent).toBe(expectedPath === undefined ? undefined : join(root, expectedPath));
});

test("a cgroup has the limit and the command's process, and reports only its own OOM kills", async () => {
  const parent = createTestDirectory();
  const cgroup = await createMemoryCgroup(parent, 4096);
  const path = join(parent, readdirSync(parent)[0]);
  const [executable, ...args] = cgroup.commandPrefix;
  const pid = execFileSync(executable, [...args, "sh", "-c", "echo $$"], { encoding: "utf8" });
  expect(["memory.max", "cgroup.procs"].map((name) => readFileSync(join(path, name), "utf8"))).toEqual(["4096", pid]);
  for (const oomCount of [0, 1]) {
    writeFileSync(join(path, "memory.events"), `max 3\noom ${oomCount}\noom_kill 2\n`);
    expect(await cgroup.hasExceededLimit()).toBe(oomCount > 0);
  }
  expect(await createMemoryCgroup(join(parent, "missing"), 4096)).toBeUndefined();
});

test("the kernel stops a brief memory peak", async (context) => {
  await using running = await launchProgram({
    command: ["dd", "if=/dev/zero", "of=/dev/null", "bs=128M", "count=1"],
    cwd: "/",
    env: { PATH: "/usr/bin:/bin" },
    mounts: [],
    tmpfsPaths: [],
    limits: { memoryBytes: 64 << 20, processes: 64, diskBytes: 1 << 20, logBytes: 1024 },
  });
  context.skip(
    running.enforcement.memory !== "cgroup",
    "this host has no writable cgroup v2 with the memory controller",
  );
  expect(await running.exited).toEqual({ cause: "memory" });
});
