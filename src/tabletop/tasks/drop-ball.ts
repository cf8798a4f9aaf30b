import { planBothHome, planPickAndPlace } from "../expert/bimanual.ts";
import { add } from "../math.ts";
import { createSphere, createWalls } from "../simulation/shapes.ts";
import type { World } from "../simulation/world.ts";
import type { Goal } from "../types.ts";
import { createProp, listGoals, OBJECT_COLOURS, TARGET_COLOURS } from "./props.ts";
import { getPositionInside, isPlacedAt, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";

const WALL_THICKNESS = 0.004;
const HALF_DEPTH = 0.016;

function bindGoal(world: World, [objectColour, targetColour]: Goal) {
  const [ball, bin] = [world.findObject("ball", objectColour), world.findObject("bin", targetColour)];
  return { ball, bin, isDone: () => isPlacedAt(world, ball, getPositionInside(bin, ball), bin.prop.halfExtents[0]) };
}

/** Drop a ball, which rolls away on contact, into a bin. */
export const dropBall: Task = {
  goals: listGoals(OBJECT_COLOURS, TARGET_COLOURS),
  buildScene(layout) {
    for (const colour of TARGET_COLOURS) {
      const innerHalfSize = 0.029 * layout.sampleScale();
      const shapes = createWalls([innerHalfSize, innerHalfSize, HALF_DEPTH], WALL_THICKNESS, colour);
      layout.scatterProp({
        kind: "bin",
        colour,
        mount: "fixed",
        halfExtents: [innerHalfSize + WALL_THICKNESS, innerHalfSize + WALL_THICKNESS, HALF_DEPTH],
        shapes,
      });
    }
    for (const colour of OBJECT_COLOURS)
      layout.scatterProp(createProp("ball", "free", createSphere(0.02 * layout.sampleScale(), colour)));
  },
  createSuccessPredicate: (world, goal) => requireDwell(bindGoal(world, goal).isDone),
  computeExpertCommands(world, goal) {
    const { ball, bin, isDone } = bindGoal(world, goal);
    if (isDone()) return planBothHome(world);
    // Release above the rim, because the open fingers do not fit inside the bin.
    return planPickAndPlace(world, ball, bin, { position: add(bin.position, [0, 0, HALF_DEPTH + 0.016]) });
  },
};
