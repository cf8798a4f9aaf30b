import { planBothHome, planOneArm } from "../expert/bimanual.ts";
import { planPress } from "../expert/motion-primitives.ts";
import { COLOURS } from "../types.ts";
import { listGoals, scatterButtons } from "./props.ts";
import { createInvalidPressLatch, createLatch, isPressed } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

/** Press three of six buttons in order. They latch, so progress is observable from the state. */
export const pressSequence: Task = {
  goals: listGoals(COLOURS, COLOURS, COLOURS),
  buildScene: scatterButtons,
  createSuccessPredicate(world, goal) {
    const buttons = goal.map((colour) => world.findObject("button", colour));
    const hasInvalidPress = createInvalidPressLatch(world, buttons, TOLERANCES.buttonInSequence);
    const hasPressedOutOfOrder = createLatch(() =>
      buttons.slice(1).some((button, previousIndex) => isPressed(button) && !isPressed(buttons[previousIndex]!)),
    );
    return () => !hasInvalidPress() && !hasPressedOutOfOrder() && buttons.every(isPressed);
  },
  computeExpertCommands(world, goal) {
    const nextButton = goal.map((colour) => world.findObject("button", colour)).find((button) => !isPressed(button));
    return nextButton
      ? planOneArm(world, nextButton, (gripper) => planPress(world, gripper, nextButton))
      : planBothHome(world);
  },
};
