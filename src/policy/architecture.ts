// The dimensions and tensor manifest of `tabletop_v1`. Admission imports this, so it must not load libtorch or the
// simulator.
import { sum } from "../base/sum.ts";

export const ARCHITECTURE = "tabletop_v1";
export const WEIGHTS_FILE = "model.safetensors";

export type Manifest = Record<string, { dtype: "F32"; shape: number[] }>;

/** Input dimensions, as produced by `perception/features.ts`. */
export const MAX_OBJECT_COUNT = 12;
export const OBJECT_FEATURE_COUNT = 44;
export const ARM_FEATURE_COUNT = 8;
export const DEMO_FRAME_COUNT = 16;
export const INTERACTION_FEATURE_COUNT = 16;
/** The number of leading object and arm features that change sign when the scene is mirrored in x. */
export const ODD_OBJECT_FEATURE_COUNT = 12;
export const ODD_ARM_FEATURE_COUNT = 3;

export const WIDTH = 64;
export const HEAD_COUNT = 2;
export const SCENE_BLOCK_COUNT = 2;
const HAND_WIDTH = 256;
export const HAND_BLOCK_COUNT = 2;
/** Each arm proposes one waypoint per mode (expert phase), then selects a mode. */
export const MODE_COUNT = 9;
/** Blend logits for xy, z and yaw; offsets along 6 axes; xyz offset; yaw offset; grip logit. */
export const PROPOSAL_PART_SIZES = [7, 7, 9, 6, 3, 1, 1];
/** `x y z yaw grip`. */
export const WAYPOINT_SIZE = 5;
/** An object has one of the goal's three colours, or no role. */
export const ROLE_COUNT = 4;
export const TASK_CLASS_COUNT = 16;

const INTERACTION_WIDTH = 32;
const MODE_HEAD_WIDTH = 128;
/** Six offsets among the arms and selected objects, as `x y z distance` at three scales, plus a 2D direction. */
const GEOMETRY_FEATURE_COUNT = 6 * 4 * 3 + 2;
/** The offset from the arm's pose to each proposal, as `x y z yaw distance` at two scales. */
const PROPOSAL_OFFSET_FEATURE_COUNT = MODE_COUNT * 5 * 2;

type LayerSizes = Record<string, [inputs: number, outputs: number]>;

const defineFeedForward = (name: string, width: number, hiddenWidth: number): LayerSizes => ({
  [`${name}.up`]: [width, hiddenWidth],
  [`${name}.down`]: [hiddenWidth, width],
});

const defineAttentionBlock = (name: string): LayerSizes => ({
  [`${name}.qkv`]: [WIDTH, 3 * WIDTH],
  [`${name}.out`]: [WIDTH, WIDTH],
  ...defineFeedForward(name, WIDTH, 2 * WIDTH),
});

const repeatLayers = (count: number, defineLayers: (index: number) => LayerSizes): LayerSizes =>
  Object.assign({}, ...Array.from({ length: count }, (_, index) => defineLayers(index)));

/**
 * Every trainable layer is linear, with a bias. The names are stored in weights files: `thing` denotes an object, and
 * `visit` and `moment` its interaction features.
 */
export const LINEAR_LAYERS: LayerSizes = {
  "demo.visit": [INTERACTION_FEATURE_COUNT, INTERACTION_WIDTH],
  "demo.moment": [INTERACTION_WIDTH, INTERACTION_WIDTH],
  "demo.thing": [OBJECT_FEATURE_COUNT + INTERACTION_WIDTH, WIDTH],
  ...defineAttentionBlock("demo.block"),
  "demo.task": [WIDTH, TASK_CLASS_COUNT],
  "scene.thing": [OBJECT_FEATURE_COUNT, WIDTH],
  "scene.arm": [ARM_FEATURE_COUNT + WIDTH, WIDTH],
  "scene.match": [WIDTH, WIDTH],
  ...repeatLayers(SCENE_BLOCK_COUNT, (index) => defineAttentionBlock(`scene.block${index}`)),
  "scene.role": [WIDTH, ROLE_COUNT],
  "scene.point": [WIDTH, 2 * WIDTH],
  "hand.in": [2 * WIDTH + 2 * ARM_FEATURE_COUNT + 2 * OBJECT_FEATURE_COUNT + GEOMETRY_FEATURE_COUNT, HAND_WIDTH],
  ...repeatLayers(HAND_BLOCK_COUNT, (index) => defineFeedForward(`hand.block${index}`, HAND_WIDTH, HAND_WIDTH)),
  "hand.propose": [HAND_WIDTH, MODE_COUNT * sum(PROPOSAL_PART_SIZES)],
  "hand.weigh": [HAND_WIDTH + PROPOSAL_OFFSET_FEATURE_COUNT, MODE_HEAD_WIDTH],
  "hand.choose": [MODE_HEAD_WIDTH, MODE_COUNT],
};

/** The auxiliary task and role heads, which do not affect actions. */
export const TRAINING_ONLY_TENSORS = /^(demo\.task|scene\.role)\./;

export const MANIFEST: Manifest = Object.fromEntries(
  Object.entries(LINEAR_LAYERS).flatMap(([name, [inputs, outputs]]) => [
    [`${name}.weight`, { dtype: "F32", shape: [outputs, inputs] }],
    [`${name}.bias`, { dtype: "F32", shape: [outputs] }],
  ]),
);
