import type { Config } from "../arena/config.ts";
import { openArenaChain, openArenaHub } from "../arena/connections.ts";
import type { CompetitionPlugin } from "../ladder/plugin.ts";
import { loadEntrantCompetition, type RulesOptions, resolveRules } from "./arena-rules.ts";
import type { Destination } from "./submit.ts";

/** Opens the chain, hub, rules and stores needed to submit to one competition of an arena. */
export async function openDestination(
  config: Config,
  plugin: CompetitionPlugin,
  options: RulesOptions = {},
): Promise<Destination & AsyncDisposable> {
  const { rulebook, stores } = await resolveRules(config, plugin, options);
  const competition = await loadEntrantCompetition(plugin, config, options);
  const [hub, chain] = [await openArenaHub(config), await openArenaChain(config)];
  return { chain, hub, competition, rulebook, stores, [Symbol.asyncDispose]: async () => chain[Symbol.asyncDispose]() };
}
