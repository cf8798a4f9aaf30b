import { planBothHome, planPlaceOn } from "../expert/bimanual.ts";
import { listGoals, OBJECT_COLOURS, scatterBlocksAndPads } from "./props.ts";
import { isPlacedOn, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

/** Stack one block on another, centred and aligned. */
export const stackBlocks: Task = {
  goals: listGoals(OBJECT_COLOURS, OBJECT_COLOURS),
  buildScene: scatterBlocksAndPads,
  createSuccessPredicate(world, [upperColour, lowerColour]) {
    const [top, base] = [world.findObject("block", upperColour), world.findObject("block", lowerColour)];
    return requireDwell(() => isPlacedOn(world, top, base, TOLERANCES.blockOnBlock));
  },
  computeExpertCommands: (world, [upperColour, lowerColour]) =>
    planPlaceOn(
      world,
      world.findObject("block", upperColour),
      world.findObject("block", lowerColour),
      TOLERANCES.blockOnBlock,
    ) ?? planBothHome(world),
};
