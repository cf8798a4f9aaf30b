// Combines single-arm motion primitives into commands for both arms.

import { distance, planarDistance } from "../math.ts";
import { HOME_POSITIONS } from "../simulation/arm.ts";
import type { Gripper, SceneObject, World } from "../simulation/world.ts";
import { getPositionOnTop, isGrasping, isPlacedOn } from "../tasks/success-predicates.ts";
import type { Tolerance } from "../tasks/tolerances.ts";
import type { ArmCommand, ArmCommands, Vec3 } from "../types.ts";
import {
  annotateCommand,
  computeGraspPose,
  type PlaceTarget,
  planGrasp,
  planHome,
  planPlace,
} from "./motion-primitives.ts";

/** Commands one arm and homes the other. Priority: grasping `object`, then away from home, then nearer to `object`. */
export function planOneArm(
  world: World,
  object: SceneObject,
  computeCommand: (gripper: Gripper) => ArmCommand,
): ArmCommands {
  const [left, right] = world.grippers;
  const computePriority = (gripper: Gripper) =>
    4 * Number(isGrasping(gripper, object)) +
    2 * Number(planarDistance(gripper.position, HOME_POSITIONS[gripper.armIndex]!) > 0.08) -
    distance(gripper.position, object.position);
  return computePriority(left) > computePriority(right)
    ? [computeCommand(left), planHome(world, right)]
    : [planHome(world, left), computeCommand(right)];
}

export function planEachArm(world: World, computeCommand: (gripper: Gripper) => ArmCommand): ArmCommands {
  return [computeCommand(world.grippers[0]), computeCommand(world.grippers[1])];
}

export function planBothHome(world: World): ArmCommands {
  return planEachArm(world, (gripper) => planHome(world, gripper));
}

export function planPickAndPlace(
  world: World,
  object: SceneObject,
  destination: SceneObject,
  placeTarget: PlaceTarget,
  localPoint?: Vec3,
): ArmCommands {
  return planOneArm(world, object, (gripper) => {
    const command = isGrasping(gripper, object)
      ? planPlace(world, gripper, object, placeTarget)
      : planGrasp(world, gripper, computeGraspPose(object, localPoint));
    return annotateCommand(command, object, destination);
  });
}

/** Places `object` centred and aligned on `support`. Returns undefined if it is already within `tolerance`. */
export function planPlaceOn(
  world: World,
  object: SceneObject,
  support: SceneObject,
  tolerance: Tolerance,
): ArmCommands | undefined {
  if (isPlacedOn(world, object, support, tolerance)) return undefined;
  return planPickAndPlace(world, object, support, { position: getPositionOnTop(support, object), yaw: support.yaw });
}
