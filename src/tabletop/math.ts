// Deterministic math. JavaScript engines may round Math.sin, atan2, hypot and ** differently, whereas IEEE 754
// specifies basic arithmetic and the square root exactly, so every hashed value is computed from those alone.
import type { Vec3 } from "./types.ts";

export const HALF_PI = Math.PI / 2;

/** Wraps `angle` to within ±`period` / 2. */
export function wrapAngle(angle: number, period = 2 * Math.PI): number {
  return angle - period * Math.round(angle / period);
}

export function sin(angle: number): number {
  let x = wrapAngle(angle);
  if (Math.abs(x) > HALF_PI) x = Math.sign(x) * Math.PI - x;
  let series = 1;
  for (let n = 18; n > 0; n -= 2) series = 1 - (series * x * x) / (n * (n + 1));
  return x * series;
}

export function cos(angle: number): number {
  return sin(angle + HALF_PI);
}

export function atan2(y: number, x: number): number {
  if (y === 0) return x < 0 ? Math.PI : 0;
  if (x < 0) return Math.sign(y) * Math.PI - atan2(y, -x);
  // Three half-angle reductions make the Taylor series converge in a few terms.
  let t = y / (x + length(x, y));
  t /= 1 + Math.sqrt(1 + t * t);
  t /= 1 + Math.sqrt(1 + t * t);
  let series = 0;
  for (let n = 19; n > 0; n -= 2) series = 1 / n - series * t * t;
  return 8 * t * series;
}

export function clamp(value: number, min: number, max: number): number {
  return Math.min(Math.max(value, min), max);
}

export function length(x: number, y: number, z = 0): number {
  return Math.sqrt(x * x + y * y + z * z);
}

export const add = (a: Vec3, b: Vec3): Vec3 => [a[0] + b[0], a[1] + b[1], a[2] + b[2]];
export const subtract = (a: Vec3, b: Vec3): Vec3 => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
export const scale = (a: Vec3, factor: number): Vec3 => [a[0] * factor, a[1] * factor, a[2] * factor];
export const dot = (a: Vec3, b: Vec3): number => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const normalize = (a: Vec3): Vec3 => scale(a, 1 / length(...a));
export const withHeight = (a: Vec3, z: number): Vec3 => [a[0], a[1], z];
export const distance = (a: Vec3, b: Vec3): number => length(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
/** Distance in the xy plane. */
export const planarDistance = (a: Vec3, b: Vec3): number => length(a[0] - b[0], a[1] - b[1]);

export function cross(a: Vec3, b: Vec3): Vec3 {
  return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
}

/** Rotates a vector by `yaw` radians about z. */
export function rotateZ([x, y, z]: Vec3, yaw: number): Vec3 {
  const c = cos(yaw);
  const s = sin(yaw);
  return [c * x - s * y, s * x + c * y, z];
}

/** The yaw that rotates +y onto `direction`. */
export function computeHeading(direction: Vec3): number {
  return atan2(-direction[0], direction[1]);
}
