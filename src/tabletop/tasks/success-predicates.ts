// Predicates and combinators from which tasks build their success conditions.

import { add, HALF_PI, planarDistance, subtract, wrapAngle } from "../math.ts";
import { FINGER_HALF_WIDTH, MAX_OPENING, PHYSICS_STEP_SECONDS } from "../simulation/arm.ts";
import type { Gripper, SceneObject, World } from "../simulation/world.ts";
import type { Vec3 } from "../types.ts";
import type { Tolerance } from "./tolerances.ts";

/** Physics steps for which a condition must stay true, so that an object passing through its target does not count. */
const DWELL_STEPS = Math.round(0.15 / PHYSICS_STEP_SECONDS);
const PRESS_THRESHOLD = 0.006;

/** Whether the fingers are partly closed and the tool centre point is at a collision shape of `object`. */
export function isGrasping(gripper: Gripper, object: SceneObject): boolean {
  if (gripper.opening < 0.008 || gripper.opening > 0.8 * MAX_OPENING) return false;
  const localPosition = object.toLocal(gripper.position);
  return object.prop.shapes.some(({ offset = [0, 0, 0], halfExtents, isVisualOnly }) => {
    return (
      !isVisualOnly &&
      subtract(localPosition, offset).every((delta, axis) => Math.abs(delta) < halfExtents[axis]! + FINGER_HALF_WIDTH)
    );
  });
}

export function isGrasped(world: World, object: SceneObject): boolean {
  return world.grippers.some((gripper) => isGrasping(gripper, object));
}

export function isGraspedByBoth(world: World, object: SceneObject): boolean {
  return world.grippers.every((gripper) => isGrasping(gripper, object));
}

/** The position of `object` when it rests centred on `support`. */
export function getPositionOnTop(support: SceneObject, object: SceneObject): Vec3 {
  return add(support.position, [0, 0, support.prop.halfExtents[2] + object.prop.halfExtents[2]]);
}

/** The position of `object` when it rests on the table, centred in `container`. */
export function getPositionInside(container: SceneObject, object: SceneObject): Vec3 {
  return add(container.position, [0, 0, object.prop.halfExtents[2] - container.prop.halfExtents[2]]);
}

/** Whether `object` is released, within `radius` of `targetPosition` horizontally and within 5 mm vertically. */
export function isPlacedAt(world: World, object: SceneObject, targetPosition: Vec3, radius: number): boolean {
  const { position } = object;
  return (
    planarDistance(position, targetPosition) < radius &&
    Math.abs(position[2] - targetPosition[2]) < 0.005 &&
    !isGrasped(world, object)
  );
}

/** The period of the object's rotational symmetry about z, in radians. */
export function getYawSymmetry({ prop: { halfExtents, shapes } }: SceneObject): number {
  return halfExtents[0] === halfExtents[1] && shapes.length === 1 ? HALF_PI : Math.PI;
}

export function isAlignedWith(object: SceneObject, other: SceneObject, { radians }: Tolerance): boolean {
  return Math.abs(wrapAngle(object.yaw - other.yaw, getYawSymmetry(object))) < radians;
}

export function isPlacedOn(world: World, object: SceneObject, support: SceneObject, tolerance: Tolerance): boolean {
  return (
    isPlacedAt(world, object, getPositionOnTop(support, object), tolerance.metres) &&
    isAlignedWith(object, support, tolerance)
  );
}

export function isPressed(button: SceneObject): boolean {
  return button.jointPosition > PRESS_THRESHOLD;
}

/** Returns a predicate that is true once `predicate` has been true for `DWELL_STEPS` consecutive calls. */
export function requireDwell(predicate: () => boolean): () => boolean {
  let consecutiveSteps = 0;
  return () => {
    consecutiveSteps = predicate() ? consecutiveSteps + 1 : 0;
    return consecutiveSteps >= DWELL_STEPS;
  };
}

/** Returns a predicate that stays true once `predicate` has been true. Call it after every physics step. */
export function createLatch(predicate: () => boolean): () => boolean {
  let isLatched = false;
  return () => {
    isLatched ||= predicate();
    return isLatched;
  };
}

/** Latches when a button not in `allowedButtons` is pressed. */
export function createWrongButtonLatch(world: World, allowedButtons: SceneObject[]): () => boolean {
  const otherButtons = world.listObjects("button").filter((button) => !allowedButtons.includes(button));
  return createLatch(() => otherButtons.some(isPressed));
}

/** Latches on a press outside `allowedButtons`, or with no gripper within `metres` of the button's centre. */
export function createInvalidPressLatch(
  world: World,
  allowedButtons: SceneObject[],
  { metres }: Tolerance,
): () => boolean {
  const hasPressedWrongButton = createWrongButtonLatch(world, allowedButtons);
  const pressedButtons = new Set<SceneObject>();
  return createLatch(() => {
    const newlyPressed = allowedButtons.filter((button) => isPressed(button) && !pressedButtons.has(button));
    for (const button of newlyPressed) pressedButtons.add(button);
    const isGripperCentred = (button: SceneObject) =>
      world.grippers.some((gripper) => planarDistance(gripper.position, button.position) < metres);
    return hasPressedWrongButton() || !newlyPressed.every(isGripperCentred);
  });
}
