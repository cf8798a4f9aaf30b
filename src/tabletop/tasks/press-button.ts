import { planOneArm } from "../expert/bimanual.ts";
import { planPress } from "../expert/motion-primitives.ts";
import { COLOURS } from "../types.ts";
import { listGoals, scatterButtons } from "./props.ts";
import { createInvalidPressLatch, isPressed } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

/** Press one of six buttons, and no other. */
export const pressButton: Task = {
  goals: listGoals(COLOURS),
  buildScene: scatterButtons,
  createSuccessPredicate(world, [colour]) {
    const button = world.findObject("button", colour);
    const hasInvalidPress = createInvalidPressLatch(world, [button], TOLERANCES.button);
    return () => !hasInvalidPress() && isPressed(button);
  },
  computeExpertCommands(world, [colour]) {
    const button = world.findObject("button", colour);
    return planOneArm(world, button, (gripper) => planPress(world, gripper, button));
  },
};
