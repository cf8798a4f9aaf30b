// Single-arm motion primitives of the scripted experts. Each is stateless: it maps the state to the next waypoint.

import { add, HALF_PI, planarDistance, rotateZ, subtract, withHeight, wrapAngle } from "../math.ts";
import { FINGERTIP_LENGTH, HOME_POSITIONS, MAX_OPENING } from "../simulation/arm.ts";
import type { Gripper, SceneObject, World } from "../simulation/world.ts";
import { BUTTON_STROKE } from "../tasks/props.ts";
import { getYawSymmetry } from "../tasks/success-predicates.ts";
import type { ArmCommand, ObjectPose, Vec3 } from "../types.ts";

export const GRIP_OPEN = 1;
export const GRIP_CLOSED = 0;
/** Height above the table at which a gripper and its grasped object clear every prop. */
const TRANSIT_HEIGHT = 0.13;
/** A gripper more than this far below the hover height lifts before moving horizontally. */
const LIFT_MARGIN = 0.04;
/** Within this planar distance of its target, a gripper lifts and translates at once, without a vertical lift first. */
const NEAR_DISTANCE = 0.03;

/** A top-down gripper pose. */
export interface GripperPose {
  position: Vec3;
  yaw: number;
}

/** The pre-grasp height from which a gripper descends to `z`. */
export function getHoverHeight(world: World, z = -Infinity): number {
  return Math.max(world.layout.tableHeight + TRANSIT_HEIGHT, z + 0.07);
}

function toObjectPose({ position, yaw, colour }: SceneObject): ObjectPose {
  return { position, yaw, colour };
}

/** Labels `command` with the poses of its subject and destination, for training. */
export function annotateCommand(command: ArmCommand, subject: SceneObject, destination?: SceneObject): ArmCommand {
  return { ...command, subject: toObjectPose(subject), destination: destination && toObjectPose(destination) };
}

export function planHold(gripper: Gripper, grip: number): ArmCommand {
  return { position: gripper.position, yaw: gripper.yaw, grip, phase: grip === GRIP_OPEN ? "release" : "grasp" };
}

export function planLift(gripper: Gripper, z: number, grip: number): ArmCommand {
  return { position: withHeight(gripper.position, z), yaw: gripper.yaw, grip, phase: "rise" };
}

export function planHome(world: World, gripper: Gripper): ArmCommand {
  const home = HOME_POSITIONS[gripper.armIndex]!;
  const needsLift =
    gripper.position[2] < getHoverHeight(world) - LIFT_MARGIN && planarDistance(gripper.position, home) > NEAR_DISTANCE;
  return needsLift
    ? planLift(gripper, getHoverHeight(world), GRIP_OPEN)
    : { position: home, yaw: 0, grip: GRIP_OPEN, phase: "rest" };
}

export function isAbove(gripper: Gripper, { position, yaw }: GripperPose): boolean {
  return planarDistance(gripper.position, position) < 0.015 && Math.abs(gripper.yaw - yaw) < 0.2;
}

/** Moves to the hover height above the pose. */
export function planApproach(world: World, gripper: Gripper, { position, yaw }: GripperPose, grip: number): ArmCommand {
  const height = getHoverHeight(world, position[2]);
  if (gripper.position[2] < height - LIFT_MARGIN && planarDistance(gripper.position, position) > NEAR_DISTANCE)
    return planLift(gripper, height, grip);
  return { position: withHeight(position, height), yaw, grip, phase: "approach" };
}

/** The pose that grasps `object` at `localPoint`, closing along its x axis, or its y axis if `quarterTurns` is 1. */
export function computeGraspPose(object: SceneObject, localPoint: Vec3 = [0, 0, 0], quarterTurns = 0): GripperPose {
  const yaw =
    object.prop.shapes[0]!.kind === "box" ? wrapAngle(object.yaw, getYawSymmetry(object)) + quarterTurns * HALF_PI : 0;
  return { position: object.toWorld(localPoint), yaw };
}

export function planGrasp(world: World, gripper: Gripper, pose: GripperPose): ArmCommand {
  if (isAbove(gripper, pose)) {
    const isAtGraspHeight = gripper.position[2] - pose.position[2] < 0.012;
    // Fully closed fingers mean a missed grasp: retreat and reopen.
    if (isAtGraspHeight && gripper.opening > 0.008) return { ...pose, grip: GRIP_CLOSED, phase: "grasp" };
    if (gripper.opening > 0.8 * MAX_OPENING) return { ...pose, grip: GRIP_OPEN, phase: "descend" };
  }
  return planApproach(world, gripper, pose, GRIP_OPEN);
}

/** The target pose of a grasped object. */
export interface PlaceTarget {
  position: Vec3;
  /** Target yaw of the object's x axis, modulo its symmetry. If undefined, the yaw is unchanged. */
  yaw?: number;
  /** Height of the pre-place waypoint. A long move lets the object slip by 1 mm; a short final move does not. */
  prePlaceHeight?: number;
}

/** The gripper pose that puts the grasped `object` at `position`, rotated by `angle`. */
export function computeCarryPose(gripper: Gripper, object: SceneObject, position: Vec3, angle = 0): GripperPose {
  return {
    position: add(position, rotateZ(subtract(gripper.position, object.position), angle)),
    yaw: gripper.yaw + angle,
  };
}

/** The rotation that aligns the grasped `object` with `yaw`. For a square object, keeps the wrist yaw nearest zero. */
function computeYawCorrection(gripper: Gripper, object: SceneObject, yaw: number): number {
  if (getYawSymmetry(object) === Math.PI) return wrapAngle(yaw - object.yaw, Math.PI);
  return wrapAngle(yaw, HALF_PI) - gripper.yaw + wrapAngle(gripper.yaw - object.yaw, HALF_PI);
}

export function planPlace(
  world: World,
  gripper: Gripper,
  object: SceneObject,
  { position, yaw, prePlaceHeight = 0.015 }: PlaceTarget,
): ArmCommand {
  const angle = yaw === undefined ? 0 : computeYawCorrection(gripper, object, yaw);
  const pose = computeCarryPose(gripper, object, position, angle);
  const planarError = planarDistance(object.position, position);
  const height = object.position[2] - position[2];
  const isAligned = planarError < 0.004 && Math.abs(angle) < 0.06;
  if (isAligned && height < 0.005) return { ...pose, grip: GRIP_OPEN, phase: "release" };
  // A height between the target and `prePlaceHeight` means contact with a rim: fall through and retreat.
  if (isAligned && Math.abs(height - prePlaceHeight) < 0.005) return { ...pose, grip: GRIP_CLOSED, phase: "lower" };
  if (planarError < 0.02 && Math.abs(angle) < 0.2)
    return { ...pose, position: add(pose.position, [0, 0, prePlaceHeight]), grip: GRIP_CLOSED, phase: "lower" };
  const command = planApproach(world, gripper, pose, GRIP_CLOSED);
  return command.phase === "rise" ? command : { ...command, phase: "carry" };
}

/** Moves the grasped `object` to `position` in mid-air, aligned with the world axes. */
export function planPresent(gripper: Gripper, object: SceneObject, position: Vec3): ArmCommand {
  if (object.clearance < LIFT_MARGIN)
    return planLift(gripper, computeCarryPose(gripper, object, position).position[2], GRIP_CLOSED);
  return {
    ...computeCarryPose(gripper, object, position, -wrapAngle(object.yaw, Math.PI)),
    grip: GRIP_CLOSED,
    phase: "carry",
  };
}

/** Presses `button` to the end of its stroke with closed fingers, and keeps it pressed. */
export function planPress(world: World, gripper: Gripper, button: SceneObject): ArmCommand {
  const { position, halfExtents } = button.prop;
  const pose = { position: add(position, [0, 0, halfExtents[2] + FINGERTIP_LENGTH - BUTTON_STROKE + 0.001]), yaw: 0 };
  const isReady = isAbove(gripper, pose) && gripper.opening < 0.01;
  return annotateCommand(
    isReady ? { ...pose, grip: GRIP_CLOSED, phase: "work" } : planApproach(world, gripper, pose, GRIP_CLOSED),
    button,
  );
}
