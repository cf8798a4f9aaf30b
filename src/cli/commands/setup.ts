import type { Command } from "commander";
import type { Finding } from "../../toolchain/doctor.ts";
import type { Engine } from "../../toolchain/engine-record.ts";
import { addCommand } from "../command.ts";
import { formatTable } from "../output/print.ts";

export function addSetup(program: Command): void {
  addCommand(program, {
    usage: "setup",
    summary: "Find or install libtorch and bubblewrap, and build the tensor binding. Does not require root",
    example: "TILTYARD_LIBTORCH=/opt/libtorch tiltyard setup",
    async run({ onProgress }) {
      const { setupToolchain } = await import("../../toolchain/setup.ts");
      const { engine, bubblewrap } = await setupToolchain({ onProgress });
      const { version, folder: libtorchDirectory } = engine.libtorch;
      const lines = [
        `libtorch ${version} (${engine.cuda ? "CUDA" : "CPU"}): ${libtorchDirectory}`,
        `binding: ${engine.binding}`,
        ...(bubblewrap ? [`bubblewrap: ${bubblewrap}`] : []),
        "Ready. `tiltyard doctor` checks the rest of this machine.",
      ];
      return { json: { engine: serializeEngine(engine), bubblewrap }, text: lines.join("\n") };
    },
  });

  addCommand(program, {
    usage: "doctor",
    summary: "Check this machine's dependencies, and print the command that installs each missing one",
    example: "tiltyard doctor",
    async run() {
      const { diagnoseToolchain } = await import("../../toolchain/doctor.ts");
      const checkSandbox = async () => (await import("../../sandbox/index.ts")).checkSandbox();
      const findings = await diagnoseToolchain({ checkSandbox });
      const missing = findings.filter(({ ok }) => !ok);
      const rows = findings.map(({ part, ok, optional, detail }) => [
        part,
        ok ? "ok" : optional ? "absent" : "MISSING",
        detail,
      ]);
      const remedies = missing.map(
        ({ part, neededFor, remedy }) => `\n${part} is needed for ${neededFor}.\n  ${remedy}`,
      );
      const failed = missing.some(({ optional }) => !optional);
      return {
        json: { ok: !failed, findings: findings.map(serializeFinding) },
        text: [formatTable(["component", "state", "detail"], rows), ...remedies].join("\n"),
        failed,
      };
    },
  });
}

function serializeEngine({ libtorch: { version, folder, root }, binding, preload, cuda }: Engine) {
  return { libtorch: { version, folder, root }, binding, preload, cuda };
}

function serializeFinding({ part, neededFor, optional, ok, detail, remedy }: Finding) {
  return { part, neededFor, optional, ok, detail, remedy };
}
