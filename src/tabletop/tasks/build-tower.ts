import { planBothHome, planPlaceOn } from "../expert/bimanual.ts";
import type { World } from "../simulation/world.ts";
import type { Goal } from "../types.ts";
import { listGoals, OBJECT_COLOURS, scatterBlocksAndPads, TARGET_COLOURS } from "./props.ts";
import { isPlacedOn, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

function bindGoal(world: World, [lowerColour, targetColour, upperColour]: Goal) {
  return {
    base: world.findObject("block", lowerColour),
    pad: world.findObject("pad", targetColour),
    top: world.findObject("block", upperColour),
  };
}

/** Place one block on a pad, then stack a second block on it. */
export const buildTower: Task = {
  goals: listGoals(OBJECT_COLOURS, TARGET_COLOURS, OBJECT_COLOURS),
  buildScene: scatterBlocksAndPads,
  createSuccessPredicate(world, goal) {
    const { base, pad, top } = bindGoal(world, goal);
    return requireDwell(
      () => isPlacedOn(world, base, pad, TOLERANCES.towerBase) && isPlacedOn(world, top, base, TOLERANCES.towerTop),
    );
  },
  computeExpertCommands(world, goal) {
    const { base, pad, top } = bindGoal(world, goal);
    return (
      planPlaceOn(world, base, pad, TOLERANCES.towerBase) ??
      planPlaceOn(world, top, base, TOLERANCES.towerTop) ??
      planBothHome(world)
    );
  },
};
