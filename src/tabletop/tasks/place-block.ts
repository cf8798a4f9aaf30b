import { planBothHome, planPlaceOn } from "../expert/bimanual.ts";
import { listGoals, OBJECT_COLOURS, scatterBlocksAndPads, TARGET_COLOURS } from "./props.ts";
import { isPlacedOn, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

/** Place a block on a pad, centred and aligned. */
export const placeBlock: Task = {
  goals: listGoals(OBJECT_COLOURS, TARGET_COLOURS),
  buildScene: scatterBlocksAndPads,
  createSuccessPredicate(world, [objectColour, targetColour]) {
    const [block, pad] = [world.findObject("block", objectColour), world.findObject("pad", targetColour)];
    return requireDwell(() => isPlacedOn(world, block, pad, TOLERANCES.blockOnPad));
  },
  computeExpertCommands: (world, [objectColour, targetColour]) =>
    planPlaceOn(
      world,
      world.findObject("block", objectColour),
      world.findObject("pad", targetColour),
      TOLERANCES.blockOnPad,
    ) ?? planBothHome(world),
};
