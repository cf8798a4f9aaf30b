import { planBothHome, planOneArm } from "../expert/bimanual.ts";
import {
  annotateCommand,
  computeCarryPose,
  computeGraspPose,
  GRIP_CLOSED,
  GRIP_OPEN,
  planGrasp,
} from "../expert/motion-primitives.ts";
import { add, rotateZ } from "../math.ts";
import { createBox, createWalls, type Joint, toVisualOnly } from "../simulation/shapes.ts";
import type { SceneObject, World } from "../simulation/world.ts";
import { COLOURS, type Vec3 } from "../types.ts";
import { createProp, listGoals } from "./props.ts";
import { createLatch, isGrasped, isGrasping, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const TARGET_DISPLACEMENT = 0.06;
const MAX_OTHER_DISPLACEMENT = 0.015;
const DRAWER_SPACING = 0.076;
const SLIDE_JOINT: Joint = { type: "slide", axis: [0, 1, 0], range: [0, 0.085], damping: 4, frictionloss: 1 };

function isOpen(world: World, drawer: SceneObject): boolean {
  return (
    Math.abs(drawer.jointPosition - TARGET_DISPLACEMENT) < TOLERANCES.drawerDisplacement.metres &&
    !isGrasped(world, drawer)
  );
}

/** Pull one of six drawers out by 6 cm, and release it. */
export const openDrawer: Task = {
  goals: listGoals(COLOURS),
  buildScene(layout) {
    const { random } = layout;
    const centre: Vec3 = [random.nextSymmetric(0.04), random.nextUniform(-0.11, -0.01), 0];
    const yaw = random.nextSymmetric(0.25);
    layout.addProp(
      createProp("chest", "fixed", createBox([3 * DRAWER_SPACING + 0.004, 0.05, 0.026], "brown")),
      centre,
      yaw,
    );
    for (const [index, colour] of random.shuffle(COLOURS).entries()) {
      const handle = createBox([0.008 * layout.sampleScale(), 0.022, 0.011], colour);
      const tray = [
        ...createWalls([0.028, 0.044, 0.016], 0.003, "white"),
        createBox([0.028, 0.044, 0.001], "white", [0, 0, -0.015]),
      ];
      const shapes = [
        handle,
        createBox([0.034, 0.003, 0.022], colour, [0, -0.025, 0]),
        ...tray.map((shape) => toVisualOnly({ ...shape, offset: add(shape.offset!, [0, -0.075, 0]) })),
      ];
      const basePosition = add(centre, rotateZ([(index - 2.5) * DRAWER_SPACING, 0.078, 0.015], yaw));
      layout.addProp(
        { kind: "drawer", colour, mount: SLIDE_JOINT, halfExtents: handle.halfExtents, shapes, mass: 0.2 },
        basePosition,
        yaw,
      );
      layout.reserveDisc(add(basePosition, rotateZ([0, 0.05, 0], yaw)), 0.05);
    }
  },
  createSuccessPredicate(world, [colour]) {
    const drawer = world.findObject("drawer", colour);
    const otherDrawers = world.listObjects("drawer").filter((other) => other !== drawer);
    const hasOpenedWrongDrawer = createLatch(() =>
      otherDrawers.some((other) => other.jointPosition > MAX_OTHER_DISPLACEMENT),
    );
    return requireDwell(() => !hasOpenedWrongDrawer() && isOpen(world, drawer));
  },
  computeExpertCommands(world, [colour]) {
    const drawer = world.findObject("drawer", colour);
    if (isOpen(world, drawer)) return planBothHome(world);
    return planOneArm(world, drawer, (gripper) => {
      if (!isGrasping(gripper, drawer))
        return annotateCommand(planGrasp(world, gripper, computeGraspPose(drawer, [0, 0.006, 0])), drawer);
      const remainingDistance = TARGET_DISPLACEMENT - drawer.jointPosition;
      const pose = computeCarryPose(gripper, drawer, drawer.toWorld([0, remainingDistance, 0]));
      const isAtTarget = Math.abs(remainingDistance) < 0.003;
      return annotateCommand(
        { ...pose, grip: isAtTarget ? GRIP_OPEN : GRIP_CLOSED, phase: isAtTarget ? "release" : "work" },
        drawer,
      );
    });
  },
};
