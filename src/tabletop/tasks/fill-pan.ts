import { planEachArm } from "../expert/bimanual.ts";
import {
  annotateCommand,
  computeGraspPose,
  GRIP_CLOSED,
  getHoverHeight,
  planGrasp,
  planHome,
  planLift,
  planPlace,
  planPresent,
} from "../expert/motion-primitives.ts";
import { add, distance, planarDistance } from "../math.ts";
import { getSideArea } from "../simulation/layout.ts";
import { createBox, createWalls } from "../simulation/shapes.ts";
import type { Gripper, World } from "../simulation/world.ts";
import type { ArmCommand, Goal, Vec3 } from "../types.ts";
import { createBlock, listGoals, OBJECT_COLOURS, TARGET_COLOURS } from "./props.ts";
import { createLatch, isAlignedWith, isGrasped, isGrasping, requireDwell } from "./success-predicates.ts";
import type { Task } from "./task.ts";
import { TOLERANCES } from "./tolerances.ts";

const MIN_LIFT_HEIGHT = 0.04;
const PAN_COLOURS = TARGET_COLOURS.slice(0, 2);
const FLOOR_THICKNESS = 0.008;
const HALF_DEPTH = 0.011;
/** The block is grasped this far above its centre, so that the fingers clear the rim when they open. */
const GRASP_HEIGHT_OFFSET = 0.01;
const HANDLE_OFFSET: Vec3 = [0, -0.088, 0];

function bindGoal(world: World, [objectColour, targetColour]: Goal) {
  const [block, pan] = [world.findObject("block", objectColour), world.findObject("pan", targetColour)];
  // In the pan's local frame, because a grasped pan may tilt.
  const seatPosition: Vec3 = [0, 0, FLOOR_THICKNESS - HALF_DEPTH + block.prop.halfExtents[2]];
  const isBlockWithin = (radius: number) => {
    const localPosition = pan.toLocal(block.position);
    return (
      planarDistance(localPosition, seatPosition) < radius &&
      Math.abs(localPosition[2] - seatPosition[2]) < 0.005 &&
      !isGrasped(world, block)
    );
  };
  const isFilled = () =>
    isBlockWithin(TOLERANCES.blockInPan.metres) && isAlignedWith(block, pan, TOLERANCES.blockInPan);
  return { block, pan, seatPosition, isBlockWithin, isFilled };
}

/** Lift a pan with one gripper, and place a block at its centre with the other. */
export const fillPan: Task = {
  goals: listGoals(OBJECT_COLOURS, PAN_COLOURS),
  buildScene(layout) {
    const { random } = layout;
    const side = random.nextSign();
    for (const [index, colour] of random.shuffle(PAN_COLOURS).entries()) {
      const innerHalfSize = 0.04 * layout.sampleScale();
      const shapes = [
        createBox([innerHalfSize, innerHalfSize, FLOOR_THICKNESS / 2], colour, [
          0,
          0,
          FLOOR_THICKNESS / 2 - HALF_DEPTH,
        ]),
        ...createWalls([innerHalfSize, innerHalfSize, HALF_DEPTH], 0.004, colour),
        createBox([0.01, 0.036, HALF_DEPTH], colour, [0, -innerHalfSize - 0.04, 0]),
      ];
      const basePosition: Vec3 = [
        side * (0.12 + index * 0.14 + random.nextSymmetric(0.01)),
        random.nextUniform(0, 0.14),
        0,
      ];
      layout.addProp(
        { kind: "pan", colour, mount: "free", halfExtents: [innerHalfSize, innerHalfSize, HALF_DEPTH], shapes },
        basePosition,
        random.nextSymmetric(0.2),
      );
      layout.reserveDisc(add(basePosition, HANDLE_OFFSET), 0.06);
    }
    for (const colour of OBJECT_COLOURS)
      layout.scatterProp(createBlock(colour, 0.9 * layout.sampleScale()), { area: getSideArea(-side) });
  },
  createSuccessPredicate(world, goal) {
    const { pan, isBlockWithin, isFilled } = bindGoal(world, goal);
    // Filling the pan before lifting it would need only one arm, so it fails the task.
    const wasFilledOnTable = createLatch(
      () => pan.clearance < MIN_LIFT_HEIGHT / 2 && isBlockWithin(pan.prop.halfExtents[0]),
    );
    return requireDwell(
      () => !wasFilledOnTable() && pan.clearance > MIN_LIFT_HEIGHT && isGrasped(world, pan) && isFilled(),
    );
  },
  computeExpertCommands(world, goal) {
    const { block, pan, seatPosition, isFilled } = bindGoal(world, goal);
    const side = Math.sign(pan.prop.position[0]);
    const fillPosition: Vec3 = [side * 0.03, 0.06, world.layout.tableHeight + 0.08];
    const computePanCommand = (gripper: Gripper): ArmCommand =>
      annotateCommand(
        isGrasping(gripper, pan)
          ? planPresent(gripper, pan, fillPosition)
          : planGrasp(world, gripper, computeGraspPose(pan, HANDLE_OFFSET)),
        pan,
      );
    const computeBlockCommand = (gripper: Gripper): ArmCommand => {
      if (!isGrasping(gripper, block))
        return planGrasp(world, gripper, {
          ...computeGraspPose(block),
          position: add(block.position, [0, 0, GRASP_HEIGHT_OFFSET]),
        });
      const placeTarget = { position: pan.toWorld(seatPosition), yaw: pan.yaw };
      if (distance(pan.position, fillPosition) < 0.04) return planPlace(world, gripper, block, placeTarget);
      return planLift(gripper, getHoverHeight(world, fillPosition[2] + 0.025), GRIP_CLOSED);
    };
    return planEachArm(world, (gripper) => {
      if (gripper.armIndex === Number(side > 0)) return computePanCommand(gripper);
      return isFilled() ? planHome(world, gripper) : annotateCommand(computeBlockCommand(gripper), block, pan);
    });
  },
};
