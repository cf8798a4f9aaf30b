import { resolveModuleUrl } from "../../base/paths.ts";
import { openThreadPool } from "../../work/threads.ts";
import type { Workers } from "../../work/work.ts";
import type { HandlerOptions } from "../job-handler.ts";

/** Creates a local thread pool that runs any competition's jobs. */
export function createLocalExecutor(options: HandlerOptions, threadCount?: number): Workers {
  return openThreadPool({ url: resolveModuleUrl("../job-handler", import.meta.url).href, options }, threadCount);
}
