import { planBothHome, planEachArm } from "../expert/bimanual.ts";
import { annotateCommand, computeGraspPose, GRIP_CLOSED, planGrasp, planPlace } from "../expert/motion-primitives.ts";
import { add, rotateZ } from "../math.ts";
import { createBox } from "../simulation/shapes.ts";
import type { World } from "../simulation/world.ts";
import type { Goal, Vec3 } from "../types.ts";
import { createProp, listGoals, OBJECT_COLOURS, TARGET_COLOURS } from "./props.ts";
import {
  createLatch,
  getPositionOnTop,
  isGraspedByBoth,
  isGrasping,
  isPlacedOn,
  requireDwell,
} from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const MIN_LIFT_HEIGHT = 0.05;
const RACK_COLOURS = TARGET_COLOURS.slice(0, 2);

function bindGoal(world: World, [objectColour, targetColour]: Goal) {
  const [beam, rack] = [world.findObject("beam", objectColour), world.findObject("rack", targetColour)];
  return { beam, rack, isDone: () => isPlacedOn(world, beam, rack, TOLERANCES.beamOnRack) };
}

/** Lift a beam with one gripper at each end, and place it on a rack. */
export const carryBeam: Task = {
  goals: listGoals(OBJECT_COLOURS, RACK_COLOURS),
  buildScene(layout) {
    const { random } = layout;
    const centre: Vec3 = [random.nextSymmetric(0.04), random.nextUniform(0, 0.03), 0];
    const yaw = random.nextSymmetric(0.15);
    const computeRowPosition = (y: number) => add(centre, rotateZ([random.nextSymmetric(0.04), y, 0], yaw));
    for (const [index, colour] of random.shuffle(OBJECT_COLOURS).entries()) {
      const halfSize = 0.014 * layout.sampleScale();
      const beam = createProp("beam", "free", createBox([0.15, halfSize, halfSize], colour));
      layout.addProp({ ...beam, mass: 0.3 }, computeRowPosition((index - 1) * 0.082), yaw + random.nextSymmetric(0.03));
    }
    for (const [index, colour] of random.shuffle(RACK_COLOURS).entries())
      layout.addProp(
        createProp("rack", "fixed", createBox([0.09, 0.022, 0.012], colour)),
        computeRowPosition((2 * index - 1) * 0.17),
        yaw,
      );
  },
  createSuccessPredicate(world, goal) {
    const { beam, isDone } = bindGoal(world, goal);
    const wasLiftedByBoth = createLatch(() => beam.clearance > MIN_LIFT_HEIGHT && isGraspedByBoth(world, beam));
    return requireDwell(() => wasLiftedByBoth() && isDone());
  },
  computeExpertCommands(world, goal) {
    const { beam, rack, isDone } = bindGoal(world, goal);
    if (isDone()) return planBothHome(world);
    const placeTarget = { position: getPositionOnTop(rack, beam), yaw: rack.yaw };
    const isDualGrasp = isGraspedByBoth(world, beam);
    return planEachArm(world, (gripper) => {
      if (isDualGrasp) return annotateCommand(planPlace(world, gripper, beam, placeTarget), beam, rack);
      const graspPose = computeGraspPose(beam, [gripper.armIndex ? 0.115 : -0.115, 0, 0], 1);
      return annotateCommand(
        isGrasping(gripper, beam)
          ? { ...graspPose, grip: GRIP_CLOSED, phase: "grasp" }
          : planGrasp(world, gripper, graspPose),
        beam,
        rack,
      );
    });
  },
};
