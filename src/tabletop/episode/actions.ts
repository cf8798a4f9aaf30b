import { atan2, cos, sin } from "../math.ts";
import {
  ACTION_SIZE,
  type ActionChunk,
  type ArmCommand,
  EXPERT_CHUNK_STEPS,
  MAX_CHUNK_STEPS,
  POSE_SIZE,
} from "../types.ts";

/** Builds a chunk that repeats one waypoint per arm for `stepCount` steps, with the grippers pointing down. */
export function createActionChunk(
  commands: readonly Pick<ArmCommand, "position" | "yaw" | "grip">[],
  stepCount = EXPERT_CHUNK_STEPS,
): ActionChunk {
  const row = commands.flatMap(({ position, yaw, grip }) => [...position, cos(yaw / 2), 0, 0, sin(yaw / 2), grip]);
  const chunk = new Float32Array(stepCount * ACTION_SIZE);
  for (let step = 0; step < stepCount; step++) chunk.set(row, step * ACTION_SIZE);
  return chunk;
}

/** The yaw of arm `armIndex` in a row of poses or actions. */
export function getYaw(poses: Float32Array, armIndex: number): number {
  const [w = 1, x = 0, y = 0, z = 0] = poses.subarray(armIndex * POSE_SIZE + 3);
  return atan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z);
}

/** Returns why `chunk` is invalid, or undefined. The message is stored in traces, so it affects their digests. */
export function findChunkError(chunk: unknown): string | undefined {
  if (!(chunk instanceof Float32Array)) return "the actions are not a Float32Array";
  const stepCount = chunk.length / ACTION_SIZE;
  if (!Number.isInteger(stepCount) || stepCount < 1 || stepCount > MAX_CHUNK_STEPS)
    return `the actions hold ${chunk.length} values, not 1 to ${MAX_CHUNK_STEPS} rows of ${ACTION_SIZE}`;
  if (!chunk.every(Number.isFinite)) return "an action is NaN or infinite";
  for (let offset = 0; offset < chunk.length; offset += POSE_SIZE)
    if (chunk.subarray(offset + 3, offset + 7).every((component) => component === 0))
      return "an action's quaternion is zero";
  return undefined;
}
