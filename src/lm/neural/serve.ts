import { existsSync } from "node:fs";
import { join } from "node:path";
import { retainFreedMemory } from "../../tensor/index.ts";
import { requireEnvironmentVariable } from "../environment.ts";
import { startServer } from "../server.ts";
import { loadNeural } from "./inference/language-model.ts";
import { INDEX_FILE } from "./model/checkpoint.ts";

const directory = requireEnvironmentVariable("WEIGHTS_DIR");
if (existsSync(join(directory, INDEX_FILE))) {
  retainFreedMemory();
  await startServer(await loadNeural(directory));
} else {
  // Training had too short a budget for a transformer, and saved only the mixer.
  await import("../mixer/serve.ts");
}
