import { planOneArm } from "../expert/bimanual.ts";
import {
  annotateCommand,
  computeCarryPose,
  computeGraspPose,
  GRIP_CLOSED,
  planApproach,
  planGrasp,
} from "../expert/motion-primitives.ts";
import { add, distance, planarDistance } from "../math.ts";
import { createBox, createCylinder } from "../simulation/shapes.ts";
import { COLOURS, type Vec3 } from "../types.ts";
import { addButton, listGoals, SPRING_JOINT } from "./props.ts";
import { createWrongButtonLatch, isGrasped, isGrasping, isPressed } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const MIN_STRIKE_SPEED = 0.2;
/** Centre of the striking face, in the mallet's frame. */
const STRIKE_FACE_OFFSET: Vec3 = [0, 0.065, -0.012];
/** The strike targets this far below the bell's top, so that the mallet is still fast at impact. */
const OVERSHOOT = 0.02;

/** Grasp a mallet and strike one of six bells. Contact slower than `MIN_STRIKE_SPEED` does not count. */
export const strikeBell: Task = {
  goals: listGoals(COLOURS),
  buildScene(layout) {
    const { random } = layout;
    const centreX = random.nextSymmetric(0.04);
    for (const [index, colour] of random.shuffle(COLOURS).entries()) {
      const x = centreX + (index - 2.5) * 0.08;
      addButton(layout, colour, SPRING_JOINT, { x: [x - 0.005, x + 0.005], y: [0.1, 0.15] });
      layout.reserveDisc([x, 0.05, 0], 0.04);
    }
    const shapes = [
      createBox([0.01, 0.055, 0.012], "brown"),
      createCylinder(0.016, 0.02, "grey", [0, STRIKE_FACE_OFFSET[1], 0.008]),
    ];
    const area = { x: [-0.22, 0.22], y: [-0.14, -0.06] } as const;
    layout.scatterProp({ kind: "mallet", mount: "free", halfExtents: [0.016, 0.08, 0.012], shapes }, { area });
  },
  createSuccessPredicate(world, [colour]) {
    const [mallet, bell] = [world.findObject("mallet"), world.findObject("button", colour)];
    const hasPressedWrongBell = createWrongButtonLatch(world, [bell]);
    const isMalletCentred = () => {
      const facePosition = mallet.toWorld(STRIKE_FACE_OFFSET);
      return (
        distance(facePosition, bell.position) < 0.025 &&
        planarDistance(facePosition, bell.position) < TOLERANCES.malletOnBell.metres
      );
    };
    return () =>
      !hasPressedWrongBell() &&
      isPressed(bell) &&
      bell.jointVelocity > MIN_STRIKE_SPEED &&
      isMalletCentred() &&
      isGrasped(world, mallet);
  },
  computeExpertCommands(world, [colour]) {
    const [mallet, bell] = [world.findObject("mallet"), world.findObject("button", colour)];
    const bellTop = add(bell.prop.position, [0, 0, bell.prop.halfExtents[2]]);
    return planOneArm(world, mallet, (gripper) => {
      if (!isGrasping(gripper, mallet))
        return annotateCommand(planGrasp(world, gripper, computeGraspPose(mallet)), mallet, bell);
      const strikePose = computeCarryPose(
        gripper,
        mallet,
        add(bellTop, [0, -STRIKE_FACE_OFFSET[1], -STRIKE_FACE_OFFSET[2] - OVERSHOOT]),
        -mallet.yaw,
      );
      const facePosition = mallet.toWorld(STRIKE_FACE_OFFSET);
      const isReadyToStrike = planarDistance(facePosition, bellTop) < 0.008 && facePosition[2] - bellTop[2] > 0.04;
      return annotateCommand(
        isReadyToStrike
          ? { ...strikePose, grip: GRIP_CLOSED, phase: "work" }
          : planApproach(world, gripper, strikePose, GRIP_CLOSED),
        mallet,
        bell,
      );
    });
  },
};
