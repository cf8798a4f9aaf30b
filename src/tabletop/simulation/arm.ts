// A 6-DOF arm: base yaw, shoulder pitch and elbow, then a spherical wrist (pitch, roll, yaw).
import { add, atan2, clamp, cos, HALF_PI, length, scale, sin, subtract, wrapAngle } from "../math.ts";
import type { Vec3 } from "../types.ts";

export const PHYSICS_STEP_SECONDS = 0.005;
export const LINK_LENGTH = 0.38;
/** Distance from the wrist to the tool centre point (TCP), the point between the fingers that poses refer to. */
export const TCP_OFFSET = 0.15;
/** How far the fingers extend past the TCP. */
export const FINGERTIP_LENGTH = 0.01;
export const FINGER_HALF_WIDTH = 0.012;
export const MAX_OPENING = 0.08;
export const MAX_REACH = 2 * LINK_LENGTH - 0.01;

export const SHOULDER_POSITIONS: readonly Vec3[] = [
  [-0.3, -0.32, 0.2],
  [0.3, -0.32, 0.2],
];
export const HOME_POSITIONS: readonly Vec3[] = [
  [-0.38, -0.1, 0.17],
  [0.38, -0.1, 0.17],
];

/** Position actuators: six arm joints, then two fingers. */
export const SERVOS = [
  ...Array.from({ length: 3 }, () => ({ kp: 1200, kv: 50, maxForce: 50 })),
  ...Array.from({ length: 3 }, () => ({ kp: 400, kv: 16, maxForce: 12 })),
  ...Array.from({ length: 2 }, () => ({ kp: 700, kv: 22, maxForce: 25 })),
];

const MAX_SPEED = 0.8;
const MAX_ACCELERATION = 6;
/** Converts rotation to an equivalent distance, so that one speed limit covers both. */
const METRES_PER_RADIAN = 0.09;
const MAX_GRIP_RATE = 5;
const MAX_YAW = 2.4;
const MAX_TILT = 1.2;
/** Minimum forward offset of the wrist from the shoulder, which avoids the singularity on the base yaw axis. */
const MIN_WRIST_Y = 0.08;

/** Position, then yaw, pitch and roll. */
type Pose = [number, number, number, number, number, number];

/** Cartesian controller: moves one gripper linearly to its target, within workspace, speed and acceleration limits. */
export class ArmController {
  readonly #shoulder: Vec3;
  readonly #minZ: number;
  readonly #pose: Pose;
  #target: Pose;
  #speed = 0;
  #grip = 1;
  #targetGrip = 1;
  /** The most recent inverse kinematics solution, in the order of `SERVOS`. */
  jointTargets: number[];

  constructor(armIndex: number, tableHeight: number) {
    this.#shoulder = SHOULDER_POSITIONS[armIndex]!;
    this.#minZ = tableHeight + FINGERTIP_LENGTH;
    this.#pose = [...HOME_POSITIONS[armIndex]!, 0, 0, 0];
    this.#target = [...this.#pose];
    this.jointTargets = this.#solveInverseKinematics();
  }

  /** `row` is `x y z qw qx qy qz gripper`, with finite values and a nonzero quaternion. */
  setTarget(row: Float32Array): void {
    const [px = 0, py = 0, pz = 0, w = 1, x = 0, y = 0, z = 0, grip = 1] = row;
    const xAxis = [w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)] as const;
    const yaw = clamp(atan2(xAxis[1], xAxis[0]), -MAX_YAW, MAX_YAW);
    const pitch = clamp(atan2(-xAxis[2], length(xAxis[0], xAxis[1])), -MAX_TILT, MAX_TILT);
    const roll = clamp(atan2(2 * (y * z + w * x), w * w - x * x - y * y + z * z), -MAX_TILT, MAX_TILT);
    const tcpToWrist = scale(computeRotationAxes(yaw, pitch, roll).zAxis, TCP_OFFSET);
    const wrist = clampToWorkspace(subtract(add([px, py, Math.max(pz, this.#minZ)], tcpToWrist), this.#shoulder));
    this.#target = [...subtract(add(wrist, this.#shoulder), tcpToWrist), yaw, pitch, roll];
    this.#targetGrip = clamp(grip, 0, 1);
  }

  /** Advances the trajectory by one physics step and writes the servo setpoints to `controls`, starting at `offset`. */
  stepTrajectory(controls: Float64Array, offset: number): void {
    const pose = this.#pose;
    const delta = this.#target.map((value, axis) => value - pose[axis]!);
    const remainingDistance = Math.max(
      length(delta[0]!, delta[1]!, delta[2]!),
      METRES_PER_RADIAN * length(delta[3]!, delta[4]!, delta[5]!),
    );
    const maxSpeedIncrement = MAX_ACCELERATION * PHYSICS_STEP_SECONDS;
    this.#speed = Math.min(
      MAX_SPEED,
      this.#speed + maxSpeedIncrement,
      Math.sqrt(2 * MAX_ACCELERATION * remainingDistance),
    );
    const stepDistance = this.#speed * PHYSICS_STEP_SECONDS;
    for (let axis = 0; axis < 6; axis++)
      pose[axis] =
        stepDistance >= remainingDistance
          ? this.#target[axis]!
          : pose[axis]! + (delta[axis]! * stepDistance) / remainingDistance;
    const gripStep = MAX_GRIP_RATE * PHYSICS_STEP_SECONDS;
    this.#grip = clamp(this.#targetGrip, this.#grip - gripStep, this.#grip + gripStep);

    const previousTargets = this.jointTargets;
    this.jointTargets = this.#solveInverseKinematics();
    for (let jointIndex = 0; jointIndex < SERVOS.length; jointIndex++) {
      const { kp, kv } = SERVOS[jointIndex]!;
      const jointTarget = this.jointTargets[jointIndex]!;
      // Velocity feedforward cancels the servo's lag (kv / kp), so that the gripper tracks the straight line.
      controls[offset + jointIndex] =
        jointTarget + ((kv / kp) * (jointTarget - previousTargets[jointIndex]!)) / PHYSICS_STEP_SECONDS;
    }
  }

  #solveInverseKinematics(): number[] {
    const [px, py, pz, yaw, pitch, roll] = this.#pose;
    const tcpToWrist = scale(computeRotationAxes(yaw, pitch, roll).zAxis, TCP_OFFSET);
    const [x, y, z] = clampToWorkspace(subtract(add([px, py, pz], tcpToWrist), this.#shoulder));
    const baseYaw = atan2(y, x);
    const halfDistance = length(x, y, z) / 2;
    const halfElbowAngle = atan2(Math.sqrt(LINK_LENGTH * LINK_LENGTH - halfDistance * halfDistance), halfDistance);
    const shoulderPitch = -atan2(z, length(x, y)) - halfElbowAngle;
    const { zAxis, secondRow } = computeRotationAxes(yaw - baseYaw, pitch, roll);
    const wristPitch = clamp(atan2(zAxis[0], zAxis[2]), -HALF_PI, HALF_PI) - shoulderPitch - 2 * halfElbowAngle;
    const wristRoll = atan2(-zAxis[1], length(zAxis[0], zAxis[2]));
    const wristYaw = yaw - baseYaw + wrapAngle(atan2(secondRow[0], secondRow[1]) - (yaw - baseYaw));
    const fingerPosition = (this.#grip * MAX_OPENING) / 2;
    return [
      baseYaw,
      shoulderPitch,
      2 * halfElbowAngle,
      wristPitch,
      wristRoll,
      wristYaw,
      fingerPosition,
      fingerPosition,
    ];
  }
}

/** The third column and second row of Rz(yaw) Ry(pitch) Rx(roll). */
function computeRotationAxes(yaw: number, pitch: number, roll: number): { zAxis: Vec3; secondRow: Vec3 } {
  const [cy, sy, cp, sp, cr, sr] = [cos(yaw), sin(yaw), cos(pitch), sin(pitch), cos(roll), sin(roll)];
  const zAxis: Vec3 = [cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr];
  return { zAxis, secondRow: [sy * cp, sy * sp * sr + cy * cr, zAxis[1]] };
}

/** Clamps a wrist position, relative to the shoulder, to the reachable workspace. */
function clampToWorkspace([x, y, z]: Vec3): Vec3 {
  const clampedY = Math.max(y, MIN_WRIST_Y);
  const scaleFactor = Math.min(1, MAX_REACH / length(x, clampedY, z));
  return [x * scaleFactor, Math.max(clampedY * scaleFactor, MIN_WRIST_Y), z * scaleFactor];
}
