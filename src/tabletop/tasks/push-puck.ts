import { planOneArm } from "../expert/bimanual.ts";
import { annotateCommand, GRIP_OPEN, isAbove, planApproach } from "../expert/motion-primitives.ts";
import { add, computeHeading, dot, planarDistance, rotateZ, scale, subtract, withHeight, wrapAngle } from "../math.ts";
import { FINGER_HALF_WIDTH, MAX_OPENING } from "../simulation/arm.ts";
import { createCylinder } from "../simulation/shapes.ts";
import { COLOURS, type Vec3 } from "../types.ts";
import { createMarker, createProp, listGoals } from "./props.ts";
import { requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const MARKER_HEADINGS = [-0.85, 0, 0.85].flatMap((angle) => [angle, angle + Math.PI]);
/** The gripper descends this far behind the puck. */
const APPROACH_DISTANCE = 0.025;
/** A long push drifts, so it stops this far from the target and a second push corrects the error. */
const FINAL_PUSH_DISTANCE = 0.03;
/** High enough that the puck stops when the gripper does. */
const PUCK_DAMPING = 12;

/** Push a puck, too wide to grasp, onto one of the surrounding markers. */
export const pushPuck: Task = {
  goals: listGoals(COLOURS),
  buildScene(layout) {
    const { random } = layout;
    const centre: Vec3 = [random.nextSymmetric(0.13), random.nextUniform(0, 0.04), 0];
    layout.addProp(
      {
        ...createProp("puck", "free", createCylinder(0.07 * layout.sampleScale(), 0.014, "white")),
        mass: 0.15,
        damping: PUCK_DAMPING,
      },
      centre,
    );
    for (const [index, colour] of random.shuffle(COLOURS).entries()) {
      const offset = rotateZ(
        [0, random.nextUniform(0.135, 0.17), 0],
        MARKER_HEADINGS[index]! + random.nextSymmetric(0.12),
      );
      layout.addProp(createMarker(colour, 0.032), add(centre, offset));
    }
    layout.reserveDisc(centre, 0.19);
  },
  createSuccessPredicate(world, [colour]) {
    const [puck, target] = [world.findObject("puck"), world.findObject("mark", colour)];
    return requireDwell(
      () => planarDistance(puck.position, target.position) < TOLERANCES.puckOnMark.metres && puck.clearance < 0.005,
    );
  },
  computeExpertCommands(world, [colour]) {
    const [puck, target] = [world.findObject("puck"), world.findObject("mark", colour)];
    const heading = computeHeading(subtract(target.position, puck.position));
    const [pushDirection, lateralDirection] = [rotateZ([0, 1, 0], heading), rotateZ([1, 0, 0], heading)];
    // Open fingers contact the puck at two points, which prevents lateral slip.
    const radius = puck.prop.halfExtents[0];
    const contactDistance = Math.sqrt(radius * radius - (MAX_OPENING * MAX_OPENING) / 4) + FINGER_HALF_WIDTH;
    const computePushPose = (centre: Vec3, gap: number) => ({
      position: withHeight(
        subtract(centre, scale(pushDirection, contactDistance + gap)),
        world.layout.tableHeight + 0.016,
      ),
      yaw: wrapAngle(heading, Math.PI),
    });
    const standoff =
      planarDistance(puck.position, target.position) > 1.5 * FINAL_PUSH_DISTANCE ? FINAL_PUSH_DISTANCE : 0;
    return planOneArm(world, puck, (gripper) => {
      const startPose = computePushPose(puck.position, APPROACH_DISTANCE);
      const offset = subtract(gripper.position, startPose.position);
      const isInPushCorridor =
        offset[2] < 0.01 &&
        Math.abs(dot(offset, lateralDirection)) < 0.02 &&
        Math.abs(dot(offset, pushDirection)) < 0.04;
      if (isInPushCorridor)
        return annotateCommand(
          { ...computePushPose(target.position, standoff), grip: GRIP_OPEN, phase: "work" },
          puck,
          target,
        );
      if (isAbove(gripper, startPose))
        return annotateCommand({ ...startPose, grip: GRIP_OPEN, phase: "descend" }, puck, target);
      return annotateCommand(planApproach(world, gripper, startPose, GRIP_OPEN), puck, target);
    });
  },
};
