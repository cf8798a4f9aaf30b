// Types and constants of the benchmark. Importing this module does not load the simulator.
// Lengths are in metres. The arms are side by side along x (left is negative) and face +y; z is up.

/** Must change whenever a seed would produce a different scene, image, expert action or outcome. */
export const BENCHMARK_VERSION = "tabletop-1+mujoco-4.1.0";

export const TASK_NAMES = [
  "place_block",
  "drop_ball",
  "stack_blocks",
  "build_tower",
  "insert_peg",
  "align_bar",
  "push_puck",
  "press_button",
  "press_sequence",
  "strike_bell",
  "open_drawer",
  "turn_dial",
  "press_pair",
  "carry_beam",
  "hand_over",
  "fill_pan",
] as const;
export type TaskName = (typeof TASK_NAMES)[number];

export const LEVELS = [1, 2, 3, 4] as const;
export type Level = (typeof LEVELS)[number];

/** The colours that goals refer to. No other object in a scene uses them. */
export const COLOURS = ["red", "green", "blue", "yellow", "purple", "cyan"] as const;
export type Colour = (typeof COLOURS)[number];

/** One to three colours. The task defines each one's role, such as the block and its target pad. */
export type Goal = readonly Colour[];

export type Vec3 = readonly [x: number, y: number, z: number];

export const STEPS_PER_SECOND = 10;
/** One arm's `x y z qw qx qy qz gripper`. The identity quaternion points down and closes along x; gripper 1 is open. */
export const POSE_SIZE = 8;
/** Left arm, then right. */
export const ACTION_SIZE = 2 * POSE_SIZE;
/** Six joint angles and the gripper opening, per arm. */
export const JOINT_STATE_SIZE = 14;
export const MAX_CHUNK_STEPS = 16;
/** A scene that the expert does not solve within this many steps is never used in a duel. */
export const MAX_EXPERT_STEPS = 120;
/** A policy's step limit is this multiple of the expert's step count. */
export const STEP_LIMIT_RATIO = 2;
/** The expert replans at this interval, and keeps one target pose per arm in between. */
export const EXPERT_CHUNK_STEPS = 4;

/** 1 to `MAX_CHUNK_STEPS` rows of `ACTION_SIZE` absolute targets, executed open-loop at one row per step. */
export type ActionChunk = Float32Array;

export const IMAGE_WIDTH = 192;
export const IMAGE_HEIGHT = 128;

/** One point per pixel that shows neither the table nor the robot, in row-major order. */
export interface PointCloud {
  /** n × 3, in world coordinates. */
  positions: Float32Array;
  /** n × 3 RGB. */
  colours: Uint8Array;
  /** Each point's pixel index, `row × IMAGE_WIDTH + column`. */
  pixels: Uint16Array;
}

/** The fields of an observation that a demonstration stores. */
export interface Frame {
  cloud: PointCloud;
  /** Both grippers' measured poses and openings, in the layout of an action row. */
  poses: Float32Array;
  joints: Float32Array;
}

export interface Observation extends Frame {
  /** Height × width × RGB. */
  colour: Uint8Array;
  /** Height × width z-depth, measured along the optical axis. */
  depth: Float32Array;
}

export interface Demonstration {
  /** Frame i precedes step `i × EXPERT_CHUNK_STEPS`; the last frame is the terminal state. */
  frames: Frame[];
  /** Steps × `ACTION_SIZE`. */
  actions: Float32Array;
}

/** Called once per episode; the returned function may be stateful. Throwing an `EntrantFault` fails the unit. */
export type Policy = (demonstration: Demonstration) => (observation: Observation) => ActionChunk;

/** Duels use only seeds at or above this value, so lower seeds can be trained on without leaking evaluation scenes. */
export const MIN_EVALUATION_SEED = 2_000_000;

/** The parameters that determine an episode. The layout depends on `seed`, never on `goal`. */
export interface Scene {
  task: TaskName;
  level: Level;
  seed: number;
  /** Index into the task's goals. */
  goal: number;
}

/** A scene that the expert solved. `stepLimit` is `STEP_LIMIT_RATIO` times the expert's step count. */
export interface Trial extends Scene {
  stepLimit: number;
}

/** `fault` is a policy failure. `diverged` is a simulator failure, and voids the unit. */
export const TERMINATION_REASONS = ["success", "out-of-steps", "fault", "diverged"] as const;
export type TerminationReason = (typeof TERMINATION_REASONS)[number];

export interface Outcome {
  ending: TerminationReason;
  steps: number;
  /** The policy's error message, when `ending` is `fault`. */
  fault?: string;
}

/** The stages of the expert's motion. `work` is task-specific contact, such as pushing or turning. */
export const PHASES = ["rest", "rise", "approach", "descend", "grasp", "carry", "lower", "release", "work"] as const;
export type Phase = (typeof PHASES)[number];

export interface ObjectPose {
  position: Vec3;
  yaw: number;
  /** Undefined for an object that no goal refers to, such as the mallet. */
  colour?: Colour;
}

/** The expert's waypoint for one arm, with labels. Privileged information: for training only, never a policy input. */
export interface ArmCommand {
  position: Vec3;
  /** Radians about z, within ±2. The expert's grippers always point down. */
  yaw: number;
  /** 0 (closed) or 1 (open). */
  grip: number;
  phase: Phase;
  /** The object that this arm is approaching, grasping or manipulating. */
  subject?: ObjectPose;
  /** The object at which `subject` is to be placed or aimed. */
  destination?: ObjectPose;
}

export type ArmCommands = readonly [left: ArmCommand, right: ArmCommand];
