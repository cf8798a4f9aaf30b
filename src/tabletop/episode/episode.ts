import { createHash } from "node:crypto";
import { InputError } from "../../base/faults.ts";
import { createObserver } from "../render/observer.ts";
import { PHYSICS_STEP_SECONDS } from "../simulation/arm.ts";
import { Layout } from "../simulation/layout.ts";
import { loadMujoco, World } from "../simulation/world.ts";
import { TASKS } from "../tasks/index.ts";
import type { Task } from "../tasks/task.ts";
import {
  ACTION_SIZE,
  type ActionChunk,
  type ArmCommands,
  type Goal,
  type Observation,
  type Outcome,
  STEPS_PER_SECOND,
  type TaskName,
  type Trial,
} from "../types.ts";
import { findChunkError } from "./actions.ts";
import { encodeTrace, STATE_HASH_BYTES, type TraceEntry } from "./trace.ts";

const PHYSICS_STEPS_PER_ACTION = Math.round(1 / STEPS_PER_SECOND / PHYSICS_STEP_SECONDS);

export function getGoals(task: TaskName): readonly Goal[] {
  return TASKS[task].goals;
}

/** Bind the result with `using`: MuJoCo's memory is not garbage-collected. Several episodes may be open at once. */
export async function openEpisode({ task, level, seed, goal, stepLimit }: Trial): Promise<Episode> {
  const goals = getGoals(task);
  if (!goals[goal]) throw new InputError(`goal ${goal} is out of range for ${task}: expected 0 to ${goals.length - 1}`);
  const world = new World(await loadMujoco(), new Layout(seed, level, TASKS[task].buildScene));
  return new Episode({ task, level, seed, goal, stepLimit }, world);
}

/** One rollout of a trial, advanced one action chunk at a time until `outcome` is set. */
export class Episode implements Disposable {
  readonly trial: Trial;
  readonly world: World;
  /** Undefined until the episode terminates. */
  outcome: Outcome | undefined;
  stepCount = 0;
  readonly #task: Task;
  readonly #isSuccess: () => boolean;
  readonly #entries: TraceEntry[] = [];
  #observe: (() => Observation) | undefined;

  constructor(trial: Trial, world: World) {
    this.trial = trial;
    this.world = world;
    this.#task = TASKS[trial.task];
    this.#isSuccess = this.#task.createSuccessPredicate(world, this.#task.goals[trial.goal]!);
  }

  observe(): Observation {
    this.#observe ??= createObserver(this.world);
    return this.#observe();
  }

  /** The expert's commands in the current state, for goal index `goal`. */
  getExpertCommands(goal = this.trial.goal): ArmCommands {
    return this.#task.computeExpertCommands(this.world, this.#task.goals[goal]!);
  }

  /** Executes `chunk`, stopping early on termination. An invalid chunk terminates the episode with `fault`. */
  act(chunk: ActionChunk, afterPhysicsStep?: () => void): void {
    if (this.outcome) throw new Error("act() was called after the episode terminated");
    const fault = findChunkError(chunk);
    if (fault) {
      this.fail(fault);
      return;
    }
    for (let offset = 0; offset < chunk.length && !this.outcome; offset += ACTION_SIZE) {
      this.world.setTargets(chunk.subarray(offset));
      const ending = this.#step(afterPhysicsStep);
      if (ending) this.outcome = { ending, steps: this.stepCount };
    }
    this.#entries.push({ chunk: chunk.slice(), stateHash: this.computeStateHash() });
  }

  /** Terminates the episode with a policy failure, such as a crash or an exceeded time budget. */
  fail(fault: string): void {
    this.outcome = { ending: "fault", steps: this.stepCount, fault: fault.slice(0, 500) };
  }

  computeStateHash(): Buffer {
    const { qpos, qvel } = this.world.state;
    return createHash("sha256").update(qpos).update(qvel).digest().subarray(0, STATE_HASH_BYTES);
  }

  /** Returns the outcome with its replayable trace. */
  finish(): Outcome & { trace: Uint8Array } {
    const { trial, outcome } = this;
    if (!outcome) throw new Error("finish() was called before the episode terminated");
    return { ...outcome, trace: encodeTrace({ trial, outcome, entries: this.#entries }) };
  }

  [Symbol.dispose](): void {
    this.world[Symbol.dispose]();
  }

  #step(afterPhysicsStep?: () => void): Outcome["ending"] | undefined {
    this.stepCount++;
    let hasSucceeded = false;
    for (let substep = 0; substep < PHYSICS_STEPS_PER_ACTION; substep++) {
      if (!this.world.step()) return "diverged";
      hasSucceeded ||= this.#isSuccess();
      afterPhysicsStep?.();
    }
    if (hasSucceeded) return "success";
    return this.stepCount >= this.trial.stepLimit ? "out-of-steps" : undefined;
  }
}
