import { spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, readdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { createTemporaryDirectory, reclaimTemporaryDirectories } from "../../src/base/files/temporary-directory.ts";
import { createTestDirectory } from "../support/index.ts";

/** Starts a process that owns a temporary directory in `parent`, which contains an unreadable directory. */
async function startOwner(parent) {
  const source = `
    const { createTemporaryDirectory } = await import("${new URL("../../src/base/files/temporary-directory.ts", import.meta.url)}");
    const { path } = await createTemporaryDirectory(${JSON.stringify(parent)});
    fs.mkdirSync(path + "/a/b", { recursive: true });
    fs.chmodSync(path + "/a", 0);
    gc();
    process.stdout.write(path);
    process.stdin.resume();`;
  const child = spawn(process.execPath, ["--expose-gc", "--input-type=module", "-e", source]);
  onTestFinished(() => child.kill("SIGKILL"));
  const path = `${(await once(child.stdout, "data"))[0]}`;
  return { child, path, kill: () => child.kill("SIGKILL") && once(child, "exit") };
}

test("creating a directory reclaims a killed run's, but not a stopped run's or an unrelated one", async () => {
  const parent = createTestDirectory({ "tiltyard-0123456789ab/file": "", "tiltyard-demo-abcdef/file": "" });
  const [killed, stopped] = await Promise.all([startOwner(parent), startOwner(parent)]);
  stopped.child.kill("SIGSTOP");
  await killed.kill();
  {
    await using directory = await createTemporaryDirectory(parent);
    expect([existsSync(killed.path), existsSync(stopped.path)]).toEqual([false, true]);
    await stopped.kill();
    await reclaimTemporaryDirectories(parent);
    expect(readdirSync(directory.path)).toEqual([]);
  }
  expect(readdirSync(parent).sort()).toEqual(["tiltyard-0123456789ab", "tiltyard-demo-abcdef"]);
});

test("another user's directory is never reclaimed", async (context) => {
  context.skip(process.getuid() !== 0, "only root can change a directory's owner");
  const parent = createTestDirectory();
  const owner = await startOwner(parent);
  await owner.kill();
  for (const path of [owner.path, `${owner.path}.lock`]) chownSync(path, 1234, 1234);
  await reclaimTemporaryDirectories(parent);
  expect(existsSync(owner.path)).toBe(true);
});
