import { blameOf, getErrorMessage } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";
import { COMPETITIONS } from "../competitions/registry.ts";
import type { CompetitionPlugin } from "../ladder/plugin.ts";

export interface DemoSetupOptions {
  /** Returns false if the user disabled competition `name` with `--no-NAME`. */
  isEnabled(name: string): boolean;
  isolated: boolean;
  onProgress: OnProgress;
}

/**
 * Sets up each enabled competition that has a `demo`. Returns their plugins, and a message for each optional one that
 * cannot run on this machine. It may re-execute the process, so call it before other work and heavy imports.
 */
export async function setUpDemo({ isEnabled, isolated, onProgress }: DemoSetupOptions) {
  const plugins: CompetitionPlugin[] = [];
  const skipMessages: string[] = [];
  for (const plugin of COMPETITIONS) {
    if (!plugin.demo || !isEnabled(plugin.rules.name)) continue;
    try {
      await plugin.setUp({ isolated }, onProgress);
      plugins.push(plugin);
    } catch (error) {
      if (!plugin.demo.isOptional || blameOf(error) !== "harness") throw error;
      skipMessages.push(`${plugin.rules.name} was skipped: ${getErrorMessage(error)}`);
    }
  }
  return { plugins, skipMessages };
}
