// Converts frames to the network's inputs. It has no trainable parameters, so it is identical for every entrant.
// Positions are in decimetres (z from the table) and small offsets in centimetres, so that most values are near 1.
import { getYaw } from "../../tabletop/episode/actions.ts";
import { clamp, cos, length, sin } from "../../tabletop/math.ts";
import { HOME_POSITIONS } from "../../tabletop/simulation/arm.ts";
import { type Demonstration, type Frame, POSE_SIZE } from "../../tabletop/types.ts";
import {
  ARM_FEATURE_COUNT,
  DEMO_FRAME_COUNT,
  INTERACTION_FEATURE_COUNT,
  MAX_OBJECT_COUNT,
  OBJECT_FEATURE_COUNT,
} from "../architecture.ts";
import { findNearest, isSimilarHue, type TrackedObject, Tracker } from "./tracker.ts";

export const UNITS_PER_METRE = 10;

/** Column indices in an object row: two `x y top` positions, the hue range, and the flag that is 0 in padding rows. */
export const OBJECT_COLUMNS = { latest: [0, 12, 13], unoccluded: [1, 14, 15], hue: [39, 43] as const, present: 43 };
/** `2 * squareYaw` and `longYaw`, for `latest` and then `unoccluded`. */
export const YAW_COLUMNS = [4, 5, 8, 9];
/** The top surface's xy offset in centimetres, for `latest` and then `unoccluded`. */
export const TOP_OFFSET_COLUMNS = [3, 17, 7, 22];
export const ARM_COLUMNS = { position: [0, 3, 4], yaw: 1 };

export interface ObservationFeatures {
  /** [MAX_OBJECT_COUNT, OBJECT_FEATURE_COUNT], padded with zero rows. */
  objects: Float32Array;
  /** [2, ARM_FEATURE_COUNT]. */
  arms: Float32Array;
}

export interface DemoFeatures {
  /** [MAX_OBJECT_COUNT, OBJECT_FEATURE_COUNT], from the demonstration's last frame. */
  objects: Float32Array;
  /**
   * [MAX_OBJECT_COUNT, DEMO_FRAME_COUNT, INTERACTION_FEATURE_COUNT]: per sampled frame, each object's displacement and
   * its proximity to the nearest gripper and to moved objects.
   */
  interactions: Float32Array;
}

interface Gripper {
  x: number;
  y: number;
  z: number;
  yaw: number;
  opening: number;
}

/** Tracks objects across frames, so each episode needs its own instance. */
export class FeatureExtractor {
  /** The objects of the latest frame, in feature row order. */
  objects: TrackedObject[] = [];
  /** Estimated as the z of the lowest object point in the first frame. */
  tableHeight = 0;
  readonly #tracker = new Tracker();

  extractFeatures(frame: Frame): ObservationFeatures {
    const { objects } = this.#tracker;
    const isFirstFrame = objects.length === 0;
    this.#tracker.update(frame);
    if (isFirstFrame && objects.length > 0) this.tableHeight = Math.min(...objects.map(({ first }) => first.bottom));
    this.objects = selectObjects(objects);
    const grippers = getGrippers(frame);
    const features = {
      objects: new Float32Array(MAX_OBJECT_COUNT * OBJECT_FEATURE_COUNT),
      arms: new Float32Array(2 * ARM_FEATURE_COUNT),
    };
    for (const [row, object] of this.objects.entries()) {
      features.objects.set(
        computeObjectFeatures(object, this.objects, grippers, this.tableHeight),
        row * OBJECT_FEATURE_COUNT,
      );
    }
    features.arms.set(grippers.flatMap((gripper, arm) => computeArmFeatures(gripper, arm, this.tableHeight)));
    return features;
  }
}

export function extractDemoFeatures({ frames }: Demonstration): DemoFeatures {
  const extractor = new FeatureExtractor();
  const snapshots = frames.map((frame) => {
    const { objects } = extractor.extractFeatures(frame);
    return {
      objects,
      grippers: getGrippers(frame),
      states: new Map(extractor.objects.map((object) => [object, { ...object }])),
    };
  });
  const interactions = new Float32Array(MAX_OBJECT_COUNT * DEMO_FRAME_COUNT * INTERACTION_FEATURE_COUNT);
  for (let slot = 0; slot < DEMO_FRAME_COUNT; slot++) {
    const index = Math.round((slot * (frames.length - 1)) / (DEMO_FRAME_COUNT - 1));
    const { grippers, states } = snapshots[index]!;
    const times = [(2 * index) / frames.length - 1, index / 8 - 1];
    for (const [row, object] of extractor.objects.entries()) {
      const state = states.get(object);
      const offset = (row * DEMO_FRAME_COUNT + slot) * INTERACTION_FEATURE_COUNT;
      if (state)
        interactions.set([...times, ...computeInteractionFeatures(state, [...states.values()], grippers)], offset);
    }
  }
  return { objects: snapshots.at(-1)!.objects, interactions };
}

/** Keeps at most two objects per hue, so that six collars of one hue do not displace the caps inside them. */
function selectObjects(objects: TrackedObject[]): TrackedObject[] {
  const ranks = objects.map(
    ({ hue }, index) => objects.slice(0, index).filter((other) => isSimilarHue(hue, other.hue)).length,
  );
  return [0, 1].flatMap((rank) => objects.filter((_, index) => ranks[index] === rank)).slice(0, MAX_OBJECT_COUNT);
}

function getGrippers({ poses }: Frame): Gripper[] {
  return [0, 1].map((arm) => {
    const pose = poses.subarray(arm * POSE_SIZE);
    return { x: pose[0]!, y: pose[1]!, z: pose[2]!, yaw: getYaw(poses, arm), opening: pose[7]! };
  });
}

type PlanarPoint = { x: number; y: number };
const computePlanarDistance = (a: PlanarPoint, b: PlanarPoint) => length(a.x - b.x, a.y - b.y);
const toDecimetres = (metres: number) => UNITS_PER_METRE * metres;
const toClampedCentimetres = (metres: number) => clamp(100 * metres, -3, 3);
/** 1 at `distance` 0, 0.5 at `distance` = `scale`, and tending to 0 beyond. */
const computeProximity = (distance: number, scale: number) => 1 / (1 + (distance * distance) / (scale * scale));
const hasMoved = ({ first, unoccluded, latest }: TrackedObject) =>
  computePlanarDistance(first, unoccluded) > 0.01 ||
  computePlanarDistance(first, latest) > first.halfLength ||
  latest.top > first.top + 0.02;

function computeObjectFeatures(
  object: TrackedObject,
  objects: TrackedObject[],
  grippers: Gripper[],
  tableHeight: number,
): number[] {
  const { first, latest, unoccluded, hue } = object;
  const neighbourDistance = Math.min(
    ...objects.map((other) => (other === object ? 1 : computePlanarDistance(latest, other.latest))),
  );
  const [leftProximity, rightProximity] = grippers.map(({ x, y, z }) =>
    computeProximity(length(x - latest.x, y - latest.y, z - latest.top), 0.06),
  ) as [number, number];
  const geometries = [latest, unoccluded];
  const oddFeatures = [
    ...geometries.map(({ x }) => toDecimetres(x)),
    ...geometries.flatMap(({ x, mean, topSurface, squareYaw, longYaw }) => [
      toClampedCentimetres(mean[0] - x),
      toClampedCentimetres(topSurface[0] - x),
      2 * squareYaw,
      longYaw,
    ]),
    toDecimetres(latest.x - first.x),
    rightProximity - leftProximity,
  ];
  const evenFeatures = [
    ...geometries.flatMap(({ y, top }) => [toDecimetres(y), toDecimetres(top - tableHeight)]),
    ...geometries.flatMap(({ y, mean, topSurface, halfLength, halfWidth }) => [
      toClampedCentimetres(mean[1] - y),
      toClampedCentimetres(topSurface[1] - y),
      topSurface[2],
      30 * halfLength,
      30 * halfWidth,
    ]),
    ...[
      toDecimetres(latest.bottom - tableHeight),
      30 * (first.top - first.bottom),
      30 * (first.halfLength - first.halfWidth),
    ],
    ...[
      toDecimetres(latest.y - first.y),
      toClampedCentimetres(latest.top - first.top),
      toClampedCentimetres(unoccluded.top - first.top),
      Number(hasMoved(object)),
    ],
    ...[Math.min(latest.pointCount / first.pointCount, 2), Number(object.isOccluded), Math.sqrt(first.pointCount) / 10],
    ...[
      rightProximity + leftProximity,
      computeProximity(neighbourDistance, 0.01),
      computeProximity(neighbourDistance, 0.04),
    ],
    ...[6 * hue[0] - 2, 6 * hue[1] - 2, 6 * hue[2] - 2, hue[3]],
  ];
  return [...oddFeatures, ...evenFeatures, 1];
}

function computeArmFeatures({ x, y, z, yaw, opening }: Gripper, arm: number, tableHeight: number): number[] {
  const [homeX, homeY] = HOME_POSITIONS[arm]!;
  const homeProximity = computeProximity(length(x - homeX, y - homeY), 0.08);
  return [
    toDecimetres(x),
    yaw,
    2 * arm - 1,
    toDecimetres(y),
    toDecimetres(z - tableHeight),
    4 * opening - 2,
    homeProximity,
    3 * toDecimetres(tableHeight),
  ];
}

function computeInteractionFeatures(object: TrackedObject, objects: TrackedObject[], grippers: Gripper[]): number[] {
  const { first, latest, unoccluded } = object;
  const gripper = findNearest(grippers, (candidate) => computePlanarDistance(candidate, unoccluded))!;
  const [x, y] = [unoccluded.x - gripper.x, unoccluded.y - gripper.y];
  const lateralOffset = Math.abs(x * cos(gripper.yaw) + y * sin(gripper.yaw));
  const forwardOffset = y * cos(gripper.yaw) - x * sin(gripper.yaw);
  const movedObjectDistance = Math.min(
    ...objects.map((other) =>
      other !== object && hasMoved(other) ? computePlanarDistance(unoccluded, other.latest) : 1,
    ),
  );
  const computeProximities = (distance: number) => [
    2 * computeProximity(distance, 0.02),
    2 * computeProximity(distance, 0.07),
  ];
  return [
    ...[
      ...computeProximities(length(x, y)),
      ...computeProximities(lateralOffset),
      ...computeProximities(movedObjectDistance),
    ],
    ...[toDecimetres(forwardOffset), toDecimetres(gripper.z - unoccluded.top), 2 * gripper.opening - 1],
    ...[
      Number(hasMoved(object)),
      toDecimetres(computePlanarDistance(first, latest)),
      toDecimetres(latest.top - first.top),
      toClampedCentimetres(latest.top - first.top),
    ],
    Number(object.isOccluded),
  ];
}
