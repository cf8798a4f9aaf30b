import { planEachArm } from "../expert/bimanual.ts";
import { planPress } from "../expert/motion-primitives.ts";
import { getSideArea } from "../simulation/layout.ts";
import { addButton, listGoals, OBJECT_COLOURS, SPRING_JOINT, TARGET_COLOURS } from "./props.ts";
import { createInvalidPressLatch, isPressed, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

/** Press two buttons simultaneously, one on each side. They are spring-loaded, so both arms are required. */
export const pressPair: Task = {
  goals: listGoals(OBJECT_COLOURS, TARGET_COLOURS),
  buildScene(layout) {
    const side = layout.random.nextSign();
    for (const colour of OBJECT_COLOURS) addButton(layout, colour, SPRING_JOINT, getSideArea(side));
    for (const colour of TARGET_COLOURS) addButton(layout, colour, SPRING_JOINT, getSideArea(-side));
  },
  createSuccessPredicate(world, goal) {
    const buttons = goal.map((colour) => world.findObject("button", colour));
    const hasInvalidPress = createInvalidPressLatch(world, buttons, TOLERANCES.buttonInPair);
    return requireDwell(() => !hasInvalidPress() && buttons.every(isPressed));
  },
  computeExpertCommands(world, goal) {
    const buttons = goal
      .map((colour) => world.findObject("button", colour))
      .sort((a, b) => a.position[0] - b.position[0]);
    return planEachArm(world, (gripper) => planPress(world, gripper, buttons[gripper.armIndex]!));
  },
};
