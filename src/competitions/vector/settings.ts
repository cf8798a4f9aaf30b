import { z } from "zod";
import { SHA256_HEX } from "../../base/hash.ts";
import { LEVELS, TASK_NAMES } from "../../tabletop/types.ts";

const ROBOTWIN_TASKS = [
  "beat_block_hammer",
  "move_stapler_pad",
  "place_bread_skillet",
  "place_burger_fries",
  "place_can_basket",
  "place_cans_plasticbox",
  "place_container_plate",
  "place_dual_shoes",
  "place_empty_cup",
  "place_fan",
  "place_mouse_pad",
  "place_object_basket",
  "place_object_scale",
  "place_object_stand",
  "place_phone_stand",
  "place_shoe",
];

/** SHA-256 of Attune's `vector_v1.1.json`. */
const VECTOR_V1_1_TENSORS_SHA256 = "d652e1c440ffa90e0a06320e6d72bf0d5932e9b4688ba26fa7eefef2161ebea4";

const BENCHMARKS = {
  tabletop: { architecture: "tabletop_v1", tasks: TASK_NAMES },
  robotwin: { architecture: "vector_v1.1", tasks: ROBOTWIN_TASKS },
};

// The maximum stays below the limit of Node's timers, about 24 days.
const createSecondsSchema = (defaultSeconds: number) => z.number().positive().max(1_000_000).default(defaultSeconds);

/** In seconds. The defaults are Attune's. */
const budgetsSchema = z.strictObject({
  policy_start: createSecondsSchema(600),
  act: createSecondsSchema(60),
  /** Total for all policy calls in one unit. */
  policy: createSecondsSchema(1200),
  unit: createSecondsSchema(1800),
  demonstration: createSecondsSchema(2400),
  /** Idle timeout, after which a simulator process is restarted, up to `stall_retries` times. */
  stall: createSecondsSchema(45),
  stall_retries: z.int().min(0).default(2),
});

/** The settings fields, before the benchmark-dependent defaults are applied. */
export const vectorSettingsFields = z.strictObject({
  benchmark: z.enum(["tabletop", "robotwin"]).default("tabletop"),
  level: z.literal(LEVELS).default(1),
  runs_per_task: z.int().min(1).max(1000).default(10),
  // A task name is used as a key of `scores` and as a command-line argument.
  tasks: z
    .array(z.string().regex(/^(?!average$)[a-z]\w*$/, "invalid task name"))
    .min(1)
    .max(256)
    .optional(),
  architecture: z.string().min(1).optional(),
  /** The expected SHA-256 of a `robotwin` host's `manifest` file. */
  tensors_sha256: z.string().regex(SHA256_HEX).optional(),
  budgets: budgetsSchema.prefault({}),
});

export const vectorSettingsSchema = vectorSettingsFields.transform((fields, context) => {
  const defaults = BENCHMARKS[fields.benchmark];
  const { tasks = [...defaults.tasks], architecture = defaults.architecture } = fields;
  const addIssue = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
  if (new Set(tasks).size < tasks.length) addIssue("tasks", "contains a duplicate task");
  if (fields.benchmark === "robotwin") {
    return { ...fields, tasks, architecture, tensors_sha256: fields.tensors_sha256 ?? VECTOR_V1_1_TENSORS_SHA256 };
  }
  const unknownTask = tasks.find((task) => !(TASK_NAMES as readonly string[]).includes(task));
  if (unknownTask) addIssue("tasks", `tabletop has no task "${unknownTask}"; its tasks are ${TASK_NAMES.join(", ")}`);
  if (architecture !== defaults.architecture)
    addIssue("architecture", `tabletop supports only ${defaults.architecture}`);
  if (fields.tensors_sha256) addIssue("tensors_sha256", 'applies only with benchmark = "robotwin"');
  return { ...fields, tasks, architecture };
});

export type VectorSettings = z.output<typeof vectorSettingsSchema>;

const pathSchema = z.string().min(1);

/** Host-specific paths of RoboTwin-Vector. They are never published, and `tabletop` does not use them. */
export const vectorHostSchema = z.strictObject({
  simulator_python: pathSchema.optional(),
  simulator_root: pathSchema.optional(),
  policy_python: pathSchema.optional(),
  /** Overrides the server command derived from `policy_python`. */
  policy_command: z.array(pathSchema).min(1).optional(),
  /** Path of the architecture's tensor manifest. */
  manifest: pathSchema.optional(),
});

export type VectorHost = z.output<typeof vectorHostSchema>;
