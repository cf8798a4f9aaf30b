// A waypoint is a convex combination of measurements plus learned offsets, so it can match their precision.
import { cat, op, stack, type Tensor } from "../tensor/index.ts";
import { MODE_COUNT, PROPOSAL_PART_SIZES } from "./architecture.ts";
import { TOP_OFFSET_COLUMNS, YAW_COLUMNS } from "./perception/features.ts";

/** Per-arm measurements. Every shape has the prefix [B, 2]. */
export interface Measurements {
  /** [2, OBJECT_FEATURE_COUNT]: the subject (the manipulated object) and its target. */
  objects: Tensor;
  /** [7, 3]: candidate base positions for a waypoint. */
  anchors: Tensor;
  /** [2]: the xy direction from subject to target. */
  direction: Tensor;
  /** [1]: the gripper's yaw. */
  yaw: Tensor;
}

const OFFSET_GAIN = 0.3;

/** Decodes the `hand.propose` layer's `outputs` to waypoints [B, 2, MODE_COUNT, 5]. */
export function decodeProposals(outputs: Tensor, measurements: Measurements): Tensor {
  const { anchors } = measurements;
  const modeOutputs = op("unflatten.int", outputs, -1, [MODE_COUNT, -1]);
  const parts = op<Tensor[]>("split_with_sizes", modeOutputs, PROPOSAL_PART_SIZES, -1);
  const [planarLogits, heightLogits, yawLogits, axisOffsets, positionOffset, yawOffset, grip] = parts;
  const blendCandidates = (logits: Tensor, candidates: Tensor) => logits.mul(2).softmax().matmul(candidates);
  const planarAnchor = blendCandidates(planarLogits!, anchors.slice(-1, 0, 2));
  const planarPosition = planarAnchor.add(axisOffsets!.matmul(computeOffsetAxes(measurements)), OFFSET_GAIN);
  const height = blendCandidates(heightLogits!, anchors.slice(-1, 2));
  const position = cat([planarPosition, height], -1).add(positionOffset!, OFFSET_GAIN);
  const yaw = blendCandidates(yawLogits!, computeYawCandidates(measurements)).add(yawOffset!, OFFSET_GAIN);
  return cat([position, yaw, grip!], -1);
}

export function selectColumns(input: Tensor, indices: number[]): Tensor {
  const columns = indices.map((column) => input.select(-1, column));
  return stack(columns, -1);
}

/** [B, 2, 9, 1]: the gripper's yaw, four object yaws, two yaws that align subject with target, the bearing, and 0. */
function computeYawCandidates({ objects, direction, yaw }: Measurements): Tensor {
  const [subject, target] = [getObjectYaws(objects, 0), getObjectYaws(objects, 1)];
  const alignedYaws = [
    yaw.add(target.unoccludedSquare).sub(subject.square),
    yaw.add(target.unoccludedLong).sub(subject.long),
  ];
  // The bearing within ±π/2, without the discontinuity that wrapping the angle would introduce.
  const [x, y] = direction.chunk(2, -1) as [Tensor, Tensor];
  const bearing = op("atan2", x.mul(y).neg(), y.square().add(1e-4));
  const objectYaws = [subject.unoccludedSquare, subject.unoccludedLong, target.unoccludedSquare, target.unoccludedLong];
  return stack([yaw, ...objectYaws, ...alignedYaws, bearing, yaw.mul(0)], 2);
}

/**
 * [B, 2, 6, 2]: the direction to the target, the subject's two side axes, and three offsets from a bounding rectangle's
 * centre to the top surface's centroid.
 */
function computeOffsetAxes({ objects, direction }: Measurements): Tensor {
  const { unoccludedSquare } = getObjectYaws(objects, 0);
  const [sine, cosine] = [op("sin", unoccludedSquare), op("cos", unoccludedSquare)];
  const [subjectTopOffsets, targetTopOffsets] = selectColumns(objects, TOP_OFFSET_COLUMNS)
    .mul(OFFSET_GAIN)
    .unbind(2) as [Tensor, Tensor];
  const axes = cat([direction, cosine, sine, sine.neg(), cosine, subjectTopOffsets, targetTopOffsets.slice(-1, 2)], -1);
  return op("unflatten.int", axes, -1, [-1, 2]);
}

function getObjectYaws(objects: Tensor, index: number) {
  const [square, long, unoccludedSquare, unoccludedLong] = YAW_COLUMNS.map((column) =>
    objects.select(2, index).slice(-1, column, column + 1),
  );
  return {
    square: square!.div(2),
    long: long!,
    unoccludedSquare: unoccludedSquare!.div(2),
    unoccludedLong: unoccludedLong!,
  };
}
