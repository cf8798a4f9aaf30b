// Compiles src/ and the dashboard's page into dist/. A checkout runs without this; an installed package needs it.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";

// npm pack prints its result on stdout, so the tools' output goes to stderr.
const runNode = (...args) => execFileSync(process.execPath, args, { stdio: ["ignore", 2, 2] });

rmSync("dist", { recursive: true, force: true });
runNode("node_modules/typescript/bin/tsc", "--noCheck");
runNode("node_modules/vite/bin/vite.js", "build", "web", "--configLoader=native", "--logLevel=warn");
