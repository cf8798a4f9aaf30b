import { planBothHome, planOneArm } from "../expert/bimanual.ts";
import { annotateCommand, computeGraspPose, GRIP_CLOSED, GRIP_OPEN, planGrasp } from "../expert/motion-primitives.ts";
import { add, computeHeading, rotateZ, subtract, wrapAngle } from "../math.ts";
import { createBox, createCylinder, type Joint, toVisualOnly } from "../simulation/shapes.ts";
import type { World } from "../simulation/world.ts";
import { COLOURS, type Goal, type Vec3 } from "../types.ts";
import { createMarker, createProp, listGoals } from "./props.ts";
import { isGrasped, isGrasping, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const MARKER_HEADINGS = [-1.2, -0.78, -0.36, 0.36, 0.78, 1.2];
const HINGE_JOINT: Joint = { type: "hinge", axis: [0, 0, 1], range: [-1.5, 1.5], damping: 0.02, frictionloss: 0.02 };

function bindGoal(world: World, [colour]: Goal) {
  const [dial, target] = [world.findObject("dial"), world.findObject("mark", colour)];
  const heading = computeHeading(subtract(target.position, dial.position));
  const getYawError = () => wrapAngle(heading - dial.yaw);
  return {
    dial,
    target,
    getYawError,
    isDone: () => Math.abs(getYawError()) < TOLERANCES.dialOnMark.radians && !isGrasped(world, dial),
  };
}

/** Rotate a dial to point at one of six markers, and release it. */
export const turnDial: Task = {
  goals: listGoals(COLOURS),
  buildScene(layout) {
    const { random } = layout;
    const centre: Vec3 = [random.nextSymmetric(0.2), random.nextUniform(-0.12, 0.06), 0];
    const yaw = random.nextSymmetric(0.2);
    layout.addProp(createProp("plate", "fixed", createCylinder(0.055, 0.004, "charcoal")), centre);
    const knob = createBox([0.01 * layout.sampleScale(), 0.036, 0.014], "white");
    const shapes = [knob, toVisualOnly(createBox([0.003, 0.019, 0.003], "orange", [0, 0.051, -0.008]))];
    layout.addProp(
      { kind: "dial", mount: HINGE_JOINT, halfExtents: knob.halfExtents, shapes },
      add(centre, [0, 0, 0.009]),
      yaw,
    );
    for (const [index, colour] of random.shuffle(COLOURS).entries())
      layout.addProp(
        createMarker(colour, 0.017),
        add(centre, rotateZ([0, 0.1, 0], yaw + MARKER_HEADINGS[index]! + random.nextSymmetric(0.03))),
      );
  },
  createSuccessPredicate: (world, goal) => requireDwell(bindGoal(world, goal).isDone),
  computeExpertCommands(world, goal) {
    const { dial, target, getYawError, isDone } = bindGoal(world, goal);
    if (isDone()) return planBothHome(world);
    return planOneArm(world, dial, (gripper) => {
      if (!isGrasping(gripper, dial))
        return annotateCommand(planGrasp(world, gripper, computeGraspPose(dial)), dial, target);
      const pose = { position: dial.position, yaw: gripper.yaw + getYawError() };
      const isAtTarget = Math.abs(getYawError()) < 0.04;
      return annotateCommand(
        { ...pose, grip: isAtTarget ? GRIP_OPEN : GRIP_CLOSED, phase: isAtTarget ? "release" : "work" },
        dial,
        target,
      );
    });
  },
};
