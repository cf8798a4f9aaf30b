// Geometry of a point cluster. It uses only arithmetic and square roots, so results are bit-identical across machines.
import { cos, HALF_PI, sin, wrapAngle } from "../../tabletop/math.ts";

/** The point indices [start, end) of a cloud. */
export interface Span {
  start: number;
  end: number;
}

/** Measurements of one object's visible points in one frame. */
export interface ObjectGeometry {
  pointCount: number;
  /** The centre and half extents of the minimum-area bounding rectangle in the xy plane. */
  x: number;
  y: number;
  halfLength: number;
  halfWidth: number;
  /** The rectangle's yaw within ±π/4, and the yaw that aligns its long side with y. */
  squareYaw: number;
  longYaw: number;
  top: number;
  bottom: number;
  mean: readonly [x: number, y: number, z: number];
  /** The centroid of the points within `TOP_SURFACE_DEPTH_METRES` of `top`, and their fraction of `pointCount`. */
  topSurface: readonly [x: number, y: number, fraction: number];
}

const TOP_SURFACE_DEPTH_METRES = 0.003;
const YAW_COUNT = 180;
const YAWS = Float64Array.from({ length: YAW_COUNT }, (_, index) => ((index + 0.5) / YAW_COUNT - 0.5) * HALF_PI);
const [COSINES, SINES] = [YAWS.map(cos), YAWS.map(sin)];

/** Returns `previous` if the point count and centroid are unchanged, as they are for most objects in most frames. */
export function measureGeometry(positions: Float32Array, spans: Span[], previous?: ObjectGeometry): ObjectGeometry {
  let [pointCount, sumX, sumY, sumZ, top, bottom] = [0, 0, 0, 0, -Infinity, Infinity];
  for (const { start, end } of spans) {
    pointCount += end - start;
    for (let offset = 3 * start; offset < 3 * end; offset += 3) {
      sumX += positions[offset]!;
      sumY += positions[offset + 1]!;
      sumZ += positions[offset + 2]!;
      top = Math.max(top, positions[offset + 2]!);
      bottom = Math.min(bottom, positions[offset + 2]!);
    }
  }
  const mean = [sumX / pointCount, sumY / pointCount, sumZ / pointCount] as const;
  if (previous?.pointCount === pointCount && mean.every((value, axis) => value === previous.mean[axis]))
    return previous;
  const planarPoints = new Float32Array(2 * pointCount);
  let [writeOffset, topSumX, topSumY, topPointCount] = [0, 0, 0, 0];
  for (const { start, end } of spans) {
    for (let offset = 3 * start; offset < 3 * end; offset += 3) {
      planarPoints[writeOffset++] = positions[offset]!;
      planarPoints[writeOffset++] = positions[offset + 1]!;
      if (positions[offset + 2]! < top - TOP_SURFACE_DEPTH_METRES) continue;
      topSumX += positions[offset]!;
      topSumY += positions[offset + 1]!;
      topPointCount++;
    }
  }
  const topSurface = [topSumX / topPointCount, topSumY / topPointCount, topPointCount / pointCount] as const;
  return { pointCount, top, bottom, mean, topSurface, ...findMinAreaRectangle(planarPoints) };
}

/** A coarse-to-fine search over the indices of `YAWS`. */
const YAW_SEARCH_STRIDES = [12, 3, 1];

function findMinAreaRectangle(planarPoints: Float32Array) {
  let best = computeBoundingRectangle(planarPoints, 0);
  const tryYaw = (index: number) => {
    const candidate = computeBoundingRectangle(planarPoints, (index + YAW_COUNT) % YAW_COUNT);
    if (candidate.halfExtentU * candidate.halfExtentV < best.halfExtentU * best.halfExtentV) best = candidate;
  };
  let searchRadius = YAW_COUNT / 2;
  for (const stride of YAW_SEARCH_STRIDES) {
    const centreIndex = best.index;
    for (let step = stride; step < searchRadius; step += stride)
      for (const sign of [-1, 1]) tryYaw(centreIndex + sign * step);
    searchRadius = stride;
  }
  const { x, y, halfExtentU, halfExtentV, index } = best;
  const squareYaw = YAWS[index]!;
  const longYaw = halfExtentV >= halfExtentU ? squareYaw : wrapAngle(squareYaw + HALF_PI, Math.PI);
  return {
    x,
    y,
    halfLength: Math.max(halfExtentU, halfExtentV),
    halfWidth: Math.min(halfExtentU, halfExtentV),
    squareYaw,
    longYaw,
  };
}

function computeBoundingRectangle(planarPoints: Float32Array, index: number) {
  const cosine = COSINES[index]!;
  const sine = SINES[index]!;
  let minU = Infinity;
  let maxU = -Infinity;
  let minV = Infinity;
  let maxV = -Infinity;
  for (let offset = 0; offset < planarPoints.length; offset += 2) {
    const u = cosine * planarPoints[offset]! + sine * planarPoints[offset + 1]!;
    const v = cosine * planarPoints[offset + 1]! - sine * planarPoints[offset]!;
    if (u < minU) minU = u;
    if (u > maxU) maxU = u;
    if (v < minV) minV = v;
    if (v > maxV) maxV = v;
  }
  const [u, v] = [(minU + maxU) / 2, (minV + maxV) / 2];
  return {
    index,
    x: cosine * u - sine * v,
    y: sine * u + cosine * v,
    halfExtentU: (maxU - minU) / 2,
    halfExtentV: (maxV - minV) / 2,
  };
}
