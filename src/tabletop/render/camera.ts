import { cross, normalize, subtract } from "../math.ts";
import type { Vec3 } from "../types.ts";

/**
 * A pinhole camera. The ray through pixel (u, v) has direction
 * `forward + (right × (u − width/2) + down × (v − height/2)) / focalLength`.
 */
export interface Camera {
  width: number;
  height: number;
  /** In pixels. */
  focalLength: number;
  eye: Vec3;
  forward: Vec3;
  right: Vec3;
  down: Vec3;
}

/** `relativeFocalLength` is the focal length divided by `width`. */
export function createLookAtCamera(view: {
  width: number;
  height: number;
  eye: Vec3;
  target: Vec3;
  relativeFocalLength: number;
}): Camera {
  const { width, height, eye, target, relativeFocalLength } = view;
  const forward = normalize(subtract(target, eye));
  const right = normalize(cross(forward, [0, 0, 1]));
  return { width, height, focalLength: relativeFocalLength * width, eye, forward, right, down: cross(forward, right) };
}
