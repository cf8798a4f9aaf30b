import { length } from "../math.ts";
import type { VisualGeom } from "../simulation/mjcf.ts";
import type { Rgb } from "../simulation/shapes.ts";
import type { GeomPoses } from "../simulation/world.ts";
import type { Vec3 } from "../types.ts";

/** Poses are rounded to multiples of 1 / this value, so that a resting arm's numerical jitter does not dirty tiles. */
const POSE_QUANTIZATION = 65536;
const quantizedPose = new Float64Array(12);
const BOX = 0;
const CYLINDER = 1;
/** A sphere is a zero-length capsule. */
const CAPSULE = 2;

/** A posed shape for ray intersection. Uses scalars to avoid allocating vectors in the per-pixel loop. */
export class Primitive {
  readonly visual: VisualGeom;
  readonly albedo: Float64Array;
  /** Position, then the row-major rotation matrix. */
  readonly pose = new Float64Array(12);
  /** Radius of the bounding capsule, whose axis joins `boundingEndpoints`. */
  readonly boundingRadius: number;
  boundingEndpoints: readonly [Vec3, Vec3] = [
    [0, 0, 0],
    [0, 0, 0],
  ];
  readonly #shapeType: number;
  readonly #halfX: number;
  readonly #halfY: number;
  readonly #halfZ: number;
  readonly #majorAxis: number;
  readonly #majorHalfLength: number;

  constructor(visual: VisualGeom, albedo: Rgb) {
    const { kind, halfExtents } = visual;
    this.visual = visual;
    this.albedo = Float64Array.from(albedo);
    this.#shapeType = kind === "box" ? BOX : kind === "cylinder" ? CYLINDER : CAPSULE;
    this.#halfX = halfExtents[0];
    this.#halfY = halfExtents[1];
    this.#halfZ = kind === "sphere" ? 0 : halfExtents[2];
    this.#majorAxis = kind === "box" ? halfExtents.indexOf(Math.max(...halfExtents)) : 2;
    this.#majorHalfLength = kind === "box" ? halfExtents[this.#majorAxis]! : this.#halfZ;
    this.boundingRadius =
      kind === "box"
        ? length(halfExtents[(this.#majorAxis + 1) % 3]!, halfExtents[(this.#majorAxis + 2) % 3]!)
        : halfExtents[0];
  }

  /** Updates the pose if any component changed by more than `tolerance`. Returns whether it did. */
  updatePose({ geom_xpos, geom_xmat }: GeomPoses, tolerance: number): boolean {
    const { pose } = this;
    const { geomId } = this.visual;
    let hasMoved = false;
    for (let index = 0; index < 12; index++) {
      const exactValue = index < 3 ? geom_xpos[3 * geomId + index]! : geom_xmat[9 * geomId + index - 3]!;
      // Adding 0 normalises -0 to 0.
      quantizedPose[index] = Math.round(exactValue * POSE_QUANTIZATION) / POSE_QUANTIZATION + 0;
      hasMoved ||= Math.abs(quantizedPose[index]! - pose[index]!) > tolerance;
    }
    if (!hasMoved) return false;
    pose.set(quantizedPose);
    const computeEndpoint = (offset: number): Vec3 => [
      pose[0]! + offset * pose[3 + this.#majorAxis]!,
      pose[1]! + offset * pose[6 + this.#majorAxis]!,
      pose[2]! + offset * pose[9 + this.#majorAxis]!,
    ];
    this.boundingEndpoints = [computeEndpoint(-this.#majorHalfLength), computeEndpoint(this.#majorHalfLength)];
    return true;
  }

  /** Returns the ray parameter t at which `ray` (origin, then direction) enters the shape, or Infinity on a miss. */
  intersect(ray: Float64Array): number {
    const m = this.pose;
    const wx = ray[0]! - m[0]!;
    const wy = ray[1]! - m[1]!;
    const wz = ray[2]! - m[2]!;
    const ox = m[3]! * wx + m[6]! * wy + m[9]! * wz;
    const oy = m[4]! * wx + m[7]! * wy + m[10]! * wz;
    const oz = m[5]! * wx + m[8]! * wy + m[11]! * wz;
    const dx = m[3]! * ray[3]! + m[6]! * ray[4]! + m[9]! * ray[5]!;
    const dy = m[4]! * ray[3]! + m[7]! * ray[4]! + m[10]! * ray[5]!;
    const dz = m[5]! * ray[3]! + m[8]! * ray[4]! + m[11]! * ray[5]!;
    let tEnter: number;
    let tExit: number;
    if (this.#shapeType === BOX) {
      const ix = 1 / (dx || 1e-12);
      const iy = 1 / (dy || 1e-12);
      const spanX = Math.abs(this.#halfX * ix);
      const spanY = Math.abs(this.#halfY * iy);
      tEnter = Math.max(-ox * ix - spanX, -oy * iy - spanY);
      tExit = Math.min(-ox * ix + spanX, -oy * iy + spanY);
    } else {
      const a = dx * dx + dy * dy || 1e-12;
      const b = ox * dx + oy * dy;
      const discriminant = b * b - a * (ox * ox + oy * oy - this.#halfX * this.#halfX);
      if (discriminant < 0) return Infinity;
      const root = Math.sqrt(discriminant);
      tEnter = (-b - root) / a;
      tExit = (-b + root) / a;
      if (this.#shapeType === CAPSULE) {
        const hitZ = oz + tEnter * dz;
        if (Math.abs(hitZ) > this.#halfZ) {
          const cz = oz - (hitZ > 0 ? this.#halfZ : -this.#halfZ);
          const capA = a + dz * dz;
          const capB = b + cz * dz;
          const capDiscriminant = capB * capB - capA * (ox * ox + oy * oy + cz * cz - this.#halfX * this.#halfX);
          if (capDiscriminant < 0) return Infinity;
          tEnter = (-capB - Math.sqrt(capDiscriminant)) / capA;
        }
        return tEnter > 0 ? tEnter : Infinity;
      }
    }
    const iz = 1 / (dz || 1e-12);
    const spanZ = Math.abs(this.#halfZ * iz);
    tEnter = Math.max(tEnter, -oz * iz - spanZ);
    return tEnter > 0 && tEnter <= Math.min(tExit, -oz * iz + spanZ) ? tEnter : Infinity;
  }

  /** Writes the outward unit normal at the surface point `point` to `normal`. */
  computeNormal(point: Float64Array, normal: Float64Array): void {
    const m = this.pose;
    const wx = point[0]! - m[0]!;
    const wy = point[1]! - m[1]!;
    const wz = point[2]! - m[2]!;
    let x = m[3]! * wx + m[6]! * wy + m[9]! * wz;
    let y = m[4]! * wx + m[7]! * wy + m[10]! * wz;
    let z = m[5]! * wx + m[8]! * wy + m[11]! * wz;
    if (this.#shapeType === CAPSULE) z -= Math.max(-this.#halfZ, Math.min(z, this.#halfZ));
    else if (Math.abs(z) > this.#halfZ - 1e-5) x = y = 0;
    else {
      z = 0;
      if (this.#shapeType === BOX && Math.abs(x) - this.#halfX > Math.abs(y) - this.#halfY) y = 0;
      else if (this.#shapeType === BOX) x = 0;
    }
    const inverseLength = 1 / Math.sqrt(x * x + y * y + z * z);
    normal[0] = (m[3]! * x + m[4]! * y + m[5]! * z) * inverseLength;
    normal[1] = (m[6]! * x + m[7]! * y + m[8]! * z) * inverseLength;
    normal[2] = (m[9]! * x + m[10]! * y + m[11]! * z) * inverseLength;
  }
}
