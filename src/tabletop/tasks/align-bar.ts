import { planBothHome, planPlaceOn } from "../expert/bimanual.ts";
import { createBar, createPad, listGoals, OBJECT_COLOURS, TARGET_COLOURS } from "./props.ts";
import { isPlacedOn, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const STRIP_COLOURS = TARGET_COLOURS.slice(0, 2);

/** Place a bar on a strip, aligned with it. */
export const alignBar: Task = {
  goals: listGoals(OBJECT_COLOURS, STRIP_COLOURS),
  buildScene(layout) {
    for (const colour of STRIP_COLOURS)
      layout.scatterProp(createPad(colour, 0.022, 0.06 * layout.sampleScale()), { maxYaw: 0.9 });
    for (const colour of OBJECT_COLOURS)
      layout.scatterProp(createBar(colour, 0.048, layout.sampleScale()), { maxYaw: 0.9 });
  },
  createSuccessPredicate(world, [objectColour, targetColour]) {
    const [bar, strip] = [world.findObject("bar", objectColour), world.findObject("pad", targetColour)];
    return requireDwell(() => isPlacedOn(world, bar, strip, TOLERANCES.barOnStrip));
  },
  computeExpertCommands: (world, [objectColour, targetColour]) =>
    planPlaceOn(
      world,
      world.findObject("bar", objectColour),
      world.findObject("pad", targetColour),
      TOLERANCES.barOnStrip,
    ) ?? planBothHome(world),
};
