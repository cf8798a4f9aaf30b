import { dot, length, subtract } from "../math.ts";
import type { GeomPoses, World } from "../simulation/world.ts";
import type { Vec3 } from "../types.ts";
import type { Camera } from "./camera.ts";
import { Primitive } from "./primitive.ts";
import { UniformGrid } from "./uniform-grid.ts";

/** Side of a square tile, in pixels. Only dirty tiles are redrawn. */
export const TILE_SIZE = 8;
const AMBIENT_INTENSITY = 0.5;
const HEMISPHERE_INTENSITY = 0.14;
const DIRECTIONAL_INTENSITY = 0.42;

/** Casts one camera's primary rays against the world's primitives and the table plane, which fills the view. */
export class RayCaster {
  readonly tiles: UniformGrid;
  /** The `hit` fields describe the last `castRay`. `hitPrimitive` is undefined if the ray hit the table. */
  hitPrimitive: Primitive | undefined;
  hitDepth = 0;
  readonly hitPoint = new Float64Array(3);
  readonly hitNormal = new Float64Array(3);
  /** Origin, then direction. */
  readonly ray = new Float64Array(6);
  readonly #primitives: Primitive[];
  /** The ray direction at pixel (0, 0), then its increments per column and per row. */
  readonly #frustum: Float64Array;
  readonly #lightDirection: Float64Array;
  readonly #tableOffsetZ: number;

  constructor(world: World, { width, height, focalLength, eye, forward, right, down }: Camera) {
    const { appearance, tableHeight } = world.layout;
    this.#primitives = world.visualGeoms.map((visual) => new Primitive(visual, appearance.palette[visual.colourName]));
    this.#lightDirection = Float64Array.from(appearance.lightDirection);
    this.#tableOffsetZ = tableHeight - eye[2];
    this.ray.set(eye);
    const cornerDirection = forward.map(
      (component, axis) => component - (right[axis]! * width + down[axis]! * height) / (2 * focalLength),
    );
    this.#frustum = Float64Array.from([
      ...cornerDirection,
      ...[...right, ...down].map((component) => component / focalLength),
    ]);
    this.tiles = new UniformGrid(width / TILE_SIZE, height / TILE_SIZE, (centre: Vec3, radius) => {
      const offset = subtract(centre, eye);
      const depth = dot(offset, forward);
      // Near-plane culling.
      if (depth < radius + 0.01) return [-1, -1, 0];
      const column = (width / 2 + (focalLength * dot(offset, right)) / depth) / TILE_SIZE;
      const row = (height / 2 + (focalLength * dot(offset, down)) / depth) / TILE_SIZE;
      // An off-axis sphere projects wider, by the secant of its angle to the optical axis.
      return [column, row, (focalLength * radius * length(...offset)) / (depth * (depth - radius) * TILE_SIZE)];
    });
  }

  /** Updates every primitive's pose, and returns those that moved by more than `tolerance`. */
  updatePoses(geomPoses: GeomPoses, tolerance = 0): Primitive[] {
    const movedPrimitives = this.#primitives.filter((primitive) => primitive.updatePose(geomPoses, tolerance));
    for (const primitive of movedPrimitives) this.tiles.updatePrimitive(primitive);
    return movedPrimitives;
  }

  /** Casts the ray through image point (u, v). `candidates` are the primitives of the tile containing that point. */
  castRay(u: number, v: number, candidates: Primitive[]): void {
    const { ray, hitPoint, hitNormal } = this;
    const frustum = this.#frustum;
    ray[3] = frustum[0]! + u * frustum[3]! + v * frustum[6]!;
    ray[4] = frustum[1]! + u * frustum[4]! + v * frustum[7]!;
    ray[5] = frustum[2]! + u * frustum[5]! + v * frustum[8]!;
    let depth = this.#tableOffsetZ / ray[5];
    let nearest: Primitive | undefined;
    for (let index = 0; index < candidates.length; index++) {
      const t = candidates[index]!.intersect(ray);
      if (t < depth) {
        depth = t;
        nearest = candidates[index];
      }
    }
    this.hitPrimitive = nearest;
    this.hitDepth = depth;
    hitPoint[0] = ray[0]! + depth * ray[3];
    hitPoint[1] = ray[1]! + depth * ray[4];
    hitPoint[2] = ray[2]! + depth * ray[5];
    if (nearest) nearest.computeNormal(hitPoint, hitNormal);
    else {
      hitNormal[0] = hitNormal[1] = 0;
      hitNormal[2] = 1;
    }
  }

  /** Hemispheric ambient intensity at the last hit. */
  get ambientLight(): number {
    return AMBIENT_INTENSITY + HEMISPHERE_INTENSITY * this.hitNormal[2]!;
  }

  /** Lambertian intensity from the directional light at the last hit, ignoring shadows. */
  get directLight(): number {
    const { hitNormal } = this;
    const nDotL =
      hitNormal[0]! * this.#lightDirection[0]! +
      hitNormal[1]! * this.#lightDirection[1]! +
      hitNormal[2]! * this.#lightDirection[2]!;
    return nDotL > 0 ? DIRECTIONAL_INTENSITY * nDotL : 0;
  }
}
