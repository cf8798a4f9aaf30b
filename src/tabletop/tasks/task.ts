import type { Layout } from "../simulation/layout.ts";
import type { World } from "../simulation/world.ts";
import type { ArmCommands, Goal } from "../types.ts";

export interface Task {
  /** At least six, each feasible in every scene. */
  goals: Goal[];
  buildScene(layout: Layout): void;
  /** Creates one episode's success predicate. It is evaluated after every physics step, and may be stateful. */
  createSuccessPredicate(world: World, goal: Goal): () => boolean;
  /** Must be stateless, so that it can label any state that a learner visits (DAgger). */
  computeExpertCommands(world: World, goal: Goal): ArmCommands;
}
