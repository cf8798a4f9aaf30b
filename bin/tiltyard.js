#!/usr/bin/env node
import module from "node:module";

if (Number.parseInt(process.versions.node, 10) < 26) {
  console.error(
    `error: Tiltyard requires Node 26 or later, but this is ${process.version}; install it from nodejs.org`,
  );
  process.exit(2);
}
const { directory } = module.enableCompileCache();
// Worker threads find the cache only through the environment.
if (directory) process.env.NODE_COMPILE_CACHE ??= directory;
// Node does not strip types under node_modules, so an installed package runs its build.
await import(import.meta.url.includes("/node_modules/") ? "../dist/cli/main.js" : "../src/cli/main.ts");
