import { chmodSync, existsSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { findNamespaceRemedy } from "../../src/toolchain/doctor.ts";
import { findEngine } from "../../src/toolchain/engine-record.ts";
import { getEntryRuntime } from "../../src/toolchain/entry-runtime.ts";
import { installOnce } from "../../src/toolchain/install-once.ts";
import { findLibtorch, installLibtorch } from "../../src/toolchain/libtorch.ts";
import { runProgram } from "../../src/toolchain/programs.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

afterEach(() => vi.unstubAllEnvs());

const VERSION_HEADER = "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 9\n#define TORCH_VERSION_PATCH 1\n";
const createLibtorchFiles = (prefix = "") => ({
  [`${prefix}lib/libtorch_cpu.so`]: "",
  [`${prefix}include/torch/csrc/api/include/torch/version.h`]: VERSION_HEADER,
});

/** A machine with an empty cache, and only these shell scripts on its PATH. */
function stubBareMachine(scripts = {}) {
  const bin = createTestDirectory(
    Object.fromEntries(Object.entries(scripts).map(([name, text]) => [name, `#!/bin/sh\n${text}\n`])),
  );
  for (const name of Object.keys(scripts)) chmodSync(join(bin, name), 0o755);
  const env = { PATH: bin, TILTYARD_CACHE: createTestDirectory(), TILTYARD_LIBTORCH: "", CXX: "" };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return env;
}

describe("finding libtorch", () => {
  test("TILTYARD_LIBTORCH takes precedence over Python's torch, and an invalid value is an error", async () => {
    const [configured, packages] = [
      createTestDirectory(createLibtorchFiles()),
      createTestDirectory({ ...createLibtorchFiles("torch/"), "torch/__init__.py": "" }),
    ].map((path) => realpathSync(path));
    stubBareMachine({ python3: `echo ${packages}/torch` });
    expect(await findLibtorch()).toEqual({ version: "2.9.1", folder: join(packages, "torch"), root: packages });
    vi.stubEnv("TILTYARD_LIBTORCH", configured);
    expect(await findLibtorch()).toEqual({ version: "2.9.1", folder: configured, root: configured });
    vi.stubEnv("TILTYARD_LIBTORCH", createTestDirectory());
    await expect(findLibtorch()).rejects.toThrow(/TILTYARD_LIBTORCH is .* does not contain/);
  });

  test("conda's torch package resolves to the prefix that it links to", async () => {
    const prefix = realpathSync(createTestDirectory({ ...createLibtorchFiles(), "site/torch/__init__.py": "" }));
    for (const name of ["lib", "include"]) symlinkSync(join(prefix, name), join(prefix, "site/torch", name));
    stubBareMachine({ python3: `echo ${prefix}/site/torch` });
    expect(await findLibtorch()).toMatchObject({ folder: prefix, root: prefix });
  });

  test("when one installer fails the next is tried, in an empty directory", async () => {
    const wheel = createTestDirectory(createLibtorchFiles("torch/"));
    const { TILTYARD_CACHE } = stubBareMachine({
      micromamba: '/bin/mkdir "$5"; : > "$5/half-done"; exit 1',
      pip: `[ "$5" = torch==2.8.0 ] && /bin/cp -r ${wheel} "$4"`,
    });
    expect((await installLibtorch()).version).toBe("2.9.1");
    expect(existsSync(join(TILTYARD_CACHE, "libtorch-2.8.0/half-done"))).toBe(false);
    expect(await findLibtorch()).toBeDefined();
  });
});

describe("installing once", () => {
  const moduleUrl = import.meta.resolve("../../src/toolchain/install-once.ts");

  test("three processes at the same time install it once", async () => {
    const { TILTYARD_CACHE } = stubBareMachine();
    const script = `const { installOnce } = await import("${moduleUrl}");
      await installOnce("part", async (directory) => {
        fs.mkdirSync(directory); fs.appendFileSync(directory + ".runs", "x");
        await new Promise((resolve) => setTimeout(resolve, 500));
      });`;
    await Promise.all([1, 2, 3].map(() => runProgram(process.execPath, ["-e", script])));
    expect(readFileSync(join(TILTYARD_CACHE, "part.runs"), "utf8")).toBe("x");
  });

  test("a process killed halfway leaves no lock and no partial installation", async () => {
    stubBareMachine();
    const script = `const { installOnce } = await import("${moduleUrl}");
      await installOnce("part", (directory) => { fs.mkdirSync(directory); process.kill(process.pid, "SIGKILL"); });`;
    await expect(runProgram(process.execPath, ["-e", script])).rejects.toThrow();
    const installation = await installOnce("part", async (path) => {
      mkdirSync(path);
      writeFileSync(join(path, "whole"), "");
    });
    expect(existsSync(join(installation, "whole"))).toBe(true);
  });
});

describe("setup and doctor", () => {
  test("on a bare machine, doctor names each missing part and its remedy, and installs nothing", async () => {
    const { code, json } = await runCli(["doctor", "--json"], { env: stubBareMachine() });
    const remedies = Object.fromEntries(json.findings.map(({ part, remedy }) => [part, remedy]));
    expect(code).toBe(1);
    expect(remedies).toMatchObject({
      libtorch: expect.stringContaining("tiltyard setup"),
      "C++ compiler": "sudo apt-get install g++",
      "tensor binding": "tiltyard setup",
      bubblewrap: expect.stringContaining("apt-get install bubblewrap"),
      strace: "sudo apt-get install strace",
    });
  });

  test("setup names the missing dependency", async () => {
    const env = stubBareMachine();
    expect(await runCli(["setup"], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("none of micromamba, mamba, conda, uv, pip"),
    });
    const withLibtorch = { ...env, TILTYARD_LIBTORCH: createTestDirectory(createLibtorchFiles()) };
    expect((await runCli(["setup"], { env: withLibtorch })).stderr).toContain("apt-get install g++");
  });

  test("a restriction on user namespaces is named", async () => {
    const restricted = createTestDirectory({ "kernel/apparmor_restrict_unprivileged_userns": "1\n" });
    expect(await findNamespaceRemedy(restricted)).toBe("sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0");
    expect(await findNamespaceRemedy(createTestDirectory())).toContain("--no-sandbox");
  });

  test("a plain Node process loads the engine with useEngine", async () => {
    const script = `const { useEngine } = await import("${import.meta.resolve("../../src/toolchain/engine.ts")}");
      await useEngine();
      const { tensor } = await import("${import.meta.resolve("../../src/tensor/index.ts")}");
      process.stdout.write(String(tensor([20, 22]).sum().item()));`;
    expect(await runProgram(process.execPath, ["-e", script], { env: { LD_PRELOAD: "", TILTYARD_BINDING: "" } })).toBe(
      "42",
    );
  });

  test("a sandboxed entry's variables name only mounted paths", () => {
    const { mounts, env } = getEntryRuntime({ sandboxed: true, engine: findEngine() });
    expect(env).toHaveProperty("TILTYARD_BINDING");
    for (const path of Object.values(env)) expect(mounts.some(({ target }) => path.startsWith(target))).toBe(true);
  });
});
