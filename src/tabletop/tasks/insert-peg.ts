import { planBothHome, planPickAndPlace } from "../expert/bimanual.ts";
import { createBox, createWalls } from "../simulation/shapes.ts";
import type { World } from "../simulation/world.ts";
import type { Goal } from "../types.ts";
import { createProp, listGoals, OBJECT_COLOURS, TARGET_COLOURS } from "./props.ts";
import { getPositionInside, isPlacedAt, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const WALL_THICKNESS = 0.014;
const HALF_DEPTH = 0.014;

function bindGoal(world: World, [objectColour, targetColour]: Goal) {
  const [peg, socket] = [world.findObject("peg", objectColour), world.findObject("socket", targetColour)];
  const seatPosition = getPositionInside(socket, peg);
  return { peg, socket, seatPosition, isDone: () => isPlacedAt(world, peg, seatPosition, WALL_THICKNESS) };
}

/** Align a square peg with a tight socket, and insert it fully. */
export const insertPeg: Task = {
  goals: listGoals(OBJECT_COLOURS, TARGET_COLOURS),
  buildScene(layout) {
    const halfSize = 0.015 * layout.sampleScale();
    const holeHalfWidth = halfSize + TOLERANCES.pegClearance.metres;
    for (const colour of TARGET_COLOURS) {
      const shapes = createWalls([holeHalfWidth, holeHalfWidth, HALF_DEPTH], WALL_THICKNESS, colour);
      layout.scatterProp({
        kind: "socket",
        colour,
        mount: "fixed",
        hasStiffContacts: true,
        halfExtents: [holeHalfWidth + WALL_THICKNESS, holeHalfWidth + WALL_THICKNESS, HALF_DEPTH],
        shapes,
      });
    }
    for (const colour of OBJECT_COLOURS)
      layout.scatterProp(createProp("peg", "free", createBox([halfSize, halfSize, 0.032], colour)));
  },
  createSuccessPredicate: (world, goal) => requireDwell(bindGoal(world, goal).isDone),
  computeExpertCommands(world, goal) {
    const { peg, socket, seatPosition, isDone } = bindGoal(world, goal);
    if (isDone()) return planBothHome(world);
    return planPickAndPlace(
      world,
      peg,
      socket,
      { position: seatPosition, yaw: socket.yaw, prePlaceHeight: 2 * HALF_DEPTH + 0.008 },
      [0, 0, 0.016],
    );
  },
};
