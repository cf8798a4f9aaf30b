import { retainFreedMemory } from "../../tensor/index.ts";
import { requireEnvironmentVariable } from "../environment.ts";
import { startServer } from "../server.ts";
import { loadBaseline } from "./model.ts";

retainFreedMemory();
await startServer(loadBaseline(requireEnvironmentVariable("WEIGHTS_DIR")));
