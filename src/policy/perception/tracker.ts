// Clusters a point cloud into objects by hue and distance, and tracks them across frames. It uses no prior on palette,
// shape or task.
import { sumBy } from "../../base/sum.ts";
import { length } from "../../tabletop/math.ts";
import { type Frame, POSE_SIZE, type PointCloud } from "../../tabletop/types.ts";
import { measureGeometry, type ObjectGeometry, type Span } from "./geometry.ts";

/** Chromaticity (each channel divided by their sum, invariant to shading), and the mean intensity in [0, 1]. */
export type Hue = readonly [red: number, green: number, blue: number, brightness: number];

export interface TrackedObject {
  hue: Hue;
  first: ObjectGeometry;
  /** The latest measurement, which is stale while `isOccluded`. */
  latest: ObjectGeometry;
  /** The latest measurement with at least `MIN_UNOCCLUDED_FRACTION` of the points of `first`. */
  unoccluded: ObjectGeometry;
  isOccluded: boolean;
}

/** Adjacent pixels of one image row with a similar hue. */
interface PixelRun extends Span {
  hue: Hue;
  x: number;
  y: number;
}

interface Cluster {
  hue: Hue;
  runs: PixelRun[];
}

/** Runs of one hue within this distance form one cluster, even if an occluder separates them in the image. */
const MAX_CLUSTER_GAP_METRES = 0.05;
/** An object within this distance of a gripper may have moved with it. */
const CARRY_RADIUS_METRES = 0.1;
const MIN_UNOCCLUDED_FRACTION = 0.85;
const MIN_POINT_COUNT = 4;

export class Tracker {
  /** Append-only, in order of first detection. */
  readonly objects: TrackedObject[] = [];
  #previousPoses: Float32Array | undefined;

  update({ cloud, poses }: Frame): void {
    const tracks = this.objects.map((object) => ({ hue: object.hue, object, runs: [] as PixelRun[] }));
    const newClusters: Cluster[] = [];
    for (const run of findPixelRuns(cloud)) {
      const candidates = tracks.filter(({ hue }) => isSimilarHue(hue, run.hue));
      const closestTrack = findNearest(candidates, ({ object }) => this.#computeDistance(object.latest, run, poses));
      (closestTrack ?? findOrCreateCluster(run, newClusters)).runs.push(run);
    }
    for (const { object, runs } of tracks) {
      object.isOccluded = countPoints(runs) < MIN_POINT_COUNT;
      if (object.isOccluded) continue;
      object.latest = measureGeometry(cloud.positions, runs, object.latest);
      if (object.latest.pointCount >= MIN_UNOCCLUDED_FRACTION * object.first.pointCount)
        object.unoccluded = object.latest;
    }
    for (const { runs } of newClusters.filter(({ runs }) => countPoints(runs) >= MIN_POINT_COUNT)) {
      const geometry = measureGeometry(cloud.positions, runs);
      const { hue } = findNearest(runs, (run) => -run.hue[3])!;
      this.objects.push({ hue, first: geometry, latest: geometry, unoccluded: geometry, isOccluded: false });
    }
    this.#previousPoses = poses.slice();
  }

  /** The distance from `run` to the object's previous position, or to that position displaced by a nearby gripper. */
  #computeDistance(geometry: ObjectGeometry, run: PixelRun, poses: Float32Array): number {
    const previousPoses = this.#previousPoses!;
    let minDistance = length(run.x - geometry.x, run.y - geometry.y);
    for (const offset of [0, POSE_SIZE]) {
      const [x, y] = [geometry.x - previousPoses[offset]!, geometry.y - previousPoses[offset + 1]!];
      if (length(x, y) < CARRY_RADIUS_METRES)
        minDistance = Math.min(minDistance, length(run.x - poses[offset]! - x, run.y - poses[offset + 1]! - y));
    }
    return minDistance - geometry.halfLength;
  }
}

export function computeHue(colours: ArrayLike<number>, offset = 0): Hue {
  const channelSum = Math.max(colours[offset]! + colours[offset + 1]! + colours[offset + 2]!, 1);
  return [
    colours[offset]! / channelSum,
    colours[offset + 1]! / channelSum,
    colours[offset + 2]! / channelSum,
    channelSum / 765,
  ];
}

export function computeHueDistance(a: Hue, b: Hue): number {
  return Math.abs(a[0] - b[0]) + Math.abs(a[1] - b[1]) + Math.abs(a[2] - b[2]);
}

/** The tolerance grows with saturation, since bright light clips the strongest channel. */
export function isSimilarHue(a: Hue, b: Hue): boolean {
  return computeHueDistance(a, b) < 0.035 + 0.2 * (Math.max(a[0], a[1], a[2]) - Math.min(a[0], a[1], a[2]));
}

export function findNearest<Item>(items: readonly Item[], getDistance: (item: Item) => number): Item | undefined {
  if (items.length < 2) return items[0];
  const distances = items.map(getDistance);
  return items[distances.indexOf(Math.min(...distances))];
}

function findPixelRuns({ positions, colours, pixels }: PointCloud): PixelRun[] {
  const runs: PixelRun[] = [];
  const isSameColour = (a: number, b: number) =>
    colours[a] === colours[b] && colours[a + 1] === colours[b + 1] && colours[a + 2] === colours[b + 2];
  for (let start = 0, end = 1; start < pixels.length; start = end++) {
    const hue = computeHue(colours, 3 * start);
    for (; end < pixels.length && pixels[end] === pixels[end - 1]! + 1; end++) {
      if (!isSameColour(3 * end, 3 * end - 3) && !isSimilarHue(hue, computeHue(colours, 3 * end))) break;
    }
    const middleOffset = 3 * ((start + end) >> 1);
    runs.push({ start, end, hue, x: positions[middleOffset]!, y: positions[middleOffset + 1]! });
  }
  return runs;
}

/** Returns the cluster adjacent to `run`, merging them if there are several, or appends a new one to `clusters`. */
function findOrCreateCluster(run: PixelRun, clusters: Cluster[]): Cluster {
  const isAdjacent = (other: PixelRun) =>
    length(run.x - other.x, run.y - other.y) < MAX_CLUSTER_GAP_METRES + getHalfWidth(run) + getHalfWidth(other);
  const [cluster, ...mergedClusters] = clusters.filter(
    ({ hue, runs }) => isSimilarHue(hue, run.hue) && runs.findLast(isAdjacent),
  );
  if (!cluster) return clusters[clusters.push({ hue: run.hue, runs: [] }) - 1]!;
  for (const other of mergedClusters) cluster.runs.push(...other.runs.splice(0));
  return cluster;
}

const PIXEL_WIDTH_METRES = 0.004;
const getHalfWidth = ({ start, end }: Span) => ((end - start) * PIXEL_WIDTH_METRES) / 2;
const countPoints = (runs: Span[]) => sumBy(runs, ({ start, end }) => end - start);
