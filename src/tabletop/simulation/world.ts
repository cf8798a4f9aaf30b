import type { MainModule, MjData, MjModel } from "@mujoco/mujoco";
import { atan2 } from "../math.ts";
import { ACTION_SIZE, type Colour, JOINT_STATE_SIZE, POSE_SIZE, type Vec3 } from "../types.ts";
import { ArmController, MAX_OPENING, SERVOS, TCP_OFFSET } from "./arm.ts";
import type { Layout } from "./layout.ts";
import { BODIES_PER_ARM, buildMjcf, GRIPPER_BODY_INDEX, type VisualGeom } from "./mjcf.ts";
import type { PlacedProp } from "./shapes.ts";

let mujocoPromise: Promise<MainModule> | undefined;

/** Loads the WebAssembly module once per thread. */
export function loadMujoco(): Promise<MainModule> {
  mujocoPromise ??= import("@mujoco/mujoco").then(({ default: load }) => load({ print: () => {} }));
  return mujocoPromise;
}

const STATE_ARRAY_NAMES = ["qpos", "qvel", "ctrl", "xpos", "xmat", "xquat", "geom_xpos", "geom_xmat"] as const;
type State = Record<(typeof STATE_ARRAY_NAMES)[number], Float64Array>;

/** The world position and rotation matrix of every geom. */
export type GeomPoses = Pick<State, "geom_xpos" | "geom_xmat">;

/** The MuJoCo simulation of one scene. */
export class World implements Disposable {
  readonly layout: Layout;
  readonly visualGeoms: VisualGeom[];
  readonly grippers: readonly [Gripper, Gripper];
  readonly #objects: SceneObject[];
  readonly #controllers: ArmController[];
  readonly #mujoco: MainModule;
  readonly #model: MjModel;
  readonly #data: MjData;
  #state: State | undefined;

  constructor(mujoco: MainModule, layout: Layout) {
    const { xml, visualGeoms } = buildMjcf(layout);
    this.layout = layout;
    this.visualGeoms = visualGeoms;
    this.#mujoco = mujoco;
    this.#model = mujoco.MjModel.from_xml_string(xml);
    this.#data = new mujoco.MjData(this.#model);
    this.grippers = [new Gripper(this, 0), new Gripper(this, 1)];
    this.#controllers = this.grippers.map(({ armIndex }) => new ArmController(armIndex, layout.tableHeight));
    const { body_jntadr, jnt_qposadr, body_dofadr } = this.#model;
    this.#objects = layout.props.map((prop, index) => {
      const bodyId = 1 + 2 * BODIES_PER_ARM + index;
      return new SceneObject(this, prop, { bodyId, qpos: jnt_qposadr[body_jntadr[bodyId]], dof: body_dofadr[bodyId] });
    });
    this.state.qpos.set(this.#controllers.flatMap(({ jointTargets }) => jointTargets));
    mujoco.mj_forward(this.#model, this.#data);
  }

  /** Views into the WebAssembly heap. They are detached when it grows, which constructing another `World` can cause. */
  get state(): State {
    if (!this.#state?.qpos.length)
      this.#state = Object.fromEntries(STATE_ARRAY_NAMES.map((name) => [name, this.#data[name]])) as State;
    return this.#state;
  }

  copyGeomPoses(): GeomPoses {
    return { geom_xpos: this.state.geom_xpos.slice(), geom_xmat: this.state.geom_xmat.slice() };
  }

  /** The first object of `kind` that also has `colour`, if that is defined. */
  findObject(kind: string, colour?: Colour): SceneObject {
    return this.listObjects(kind).find((object) => !colour || object.colour === colour)!;
  }

  listObjects(kind: string): SceneObject[] {
    return this.#objects.filter((object) => object.prop.kind === kind);
  }

  setTargets(row: Float32Array): void {
    for (const [armIndex, controller] of this.#controllers.entries())
      controller.setTarget(row.subarray(armIndex * POSE_SIZE));
  }

  /** Runs one physics step. Returns false on divergence, which MuJoCo handles by silently resetting time to zero. */
  step(): boolean {
    const previousTime = this.#data.time;
    for (const [armIndex, controller] of this.#controllers.entries())
      controller.stepTrajectory(this.state.ctrl, armIndex * SERVOS.length);
    this.#mujoco.mj_step(this.#model, this.#data);
    return this.#data.time > previousTime;
  }

  getProprioception(): { poses: Float32Array; joints: Float32Array } {
    const { qpos, xquat } = this.state;
    const poses = new Float32Array(ACTION_SIZE);
    const joints = new Float32Array(JOINT_STATE_SIZE);
    for (const { armIndex, bodyId, position, opening } of this.grippers) {
      const quaternion = xquat.subarray(4 * bodyId, 4 * bodyId + 4);
      const grip = opening / MAX_OPENING;
      poses.set(
        [...position, ...quaternion.map((component) => (quaternion[0]! < 0 ? -component : component)), grip],
        armIndex * POSE_SIZE,
      );
      joints.set(
        [...qpos.subarray(armIndex * SERVOS.length, armIndex * SERVOS.length + 6), grip],
        (armIndex * JOINT_STATE_SIZE) / 2,
      );
    }
    return { poses, joints };
  }

  [Symbol.dispose](): void {
    this.#data.delete();
    this.#model.delete();
    this.#state = undefined;
  }
}

class Body {
  protected readonly world: World;
  readonly bodyId: number;

  constructor(world: World, bodyId: number) {
    this.world = world;
    this.bodyId = bodyId;
  }

  /** Transforms a point from this body's frame to world coordinates. */
  toWorld([x, y, z]: Vec3): Vec3 {
    const { xpos, xmat } = this.world.state;
    const computeCoordinate = (axis: number) => {
      const rowOffset = 9 * this.bodyId + 3 * axis;
      return xpos[3 * this.bodyId + axis]! + xmat[rowOffset]! * x + xmat[rowOffset + 1]! * y + xmat[rowOffset + 2]! * z;
    };
    return [computeCoordinate(0), computeCoordinate(1), computeCoordinate(2)];
  }

  /** The inverse of `toWorld`. */
  toLocal([x, y, z]: Vec3): Vec3 {
    const { xpos, xmat } = this.world.state;
    const offset = 3 * this.bodyId;
    const computeCoordinate = (axis: number) => {
      const columnOffset = 9 * this.bodyId + axis;
      return (
        xmat[columnOffset]! * (x - xpos[offset]!) +
        xmat[columnOffset + 3]! * (y - xpos[offset + 1]!) +
        xmat[columnOffset + 6]! * (z - xpos[offset + 2]!)
      );
    };
    return [computeCoordinate(0), computeCoordinate(1), computeCoordinate(2)];
  }

  get yaw(): number {
    const { xmat } = this.world.state;
    const offset = 9 * this.bodyId;
    // A toppled block's x axis may be vertical; its y axis then defines the yaw.
    if (Math.abs(xmat[offset + 6]!) > 0.7) return atan2(-xmat[offset + 1]!, xmat[offset + 4]!);
    return atan2(xmat[offset + 3]!, xmat[offset]!);
  }
}

export class Gripper extends Body {
  /** 0 is the left arm and 1 the right. */
  readonly armIndex: number;

  constructor(world: World, armIndex: number) {
    super(world, 1 + armIndex * BODIES_PER_ARM + GRIPPER_BODY_INDEX);
    this.armIndex = armIndex;
  }

  get position(): Vec3 {
    return this.toWorld([0, 0, -TCP_OFFSET]);
  }

  /** Distance between the fingers, in metres. */
  get opening(): number {
    const { qpos } = this.world.state;
    const fingerAddress = this.armIndex * SERVOS.length + 6;
    return qpos[fingerAddress]! + qpos[fingerAddress + 1]!;
  }
}

/** A prop's current state in the simulation. */
export class SceneObject extends Body {
  /** The prop's definition and initial pose. */
  readonly prop: PlacedProp;
  readonly colour: Colour | undefined;
  readonly #qposAddress: number;
  readonly #dofAddress: number;

  constructor(world: World, prop: PlacedProp, address: { bodyId: number; qpos: number; dof: number }) {
    super(world, address.bodyId);
    this.prop = prop;
    this.colour = prop.colour;
    this.#qposAddress = address.qpos;
    this.#dofAddress = address.dof;
  }

  get position(): Vec3 {
    return this.toWorld([0, 0, 0]);
  }

  /** Height of the underside above the table, assuming that the object is upright. */
  get clearance(): number {
    return this.position[2] - this.prop.halfExtents[2] - this.world.layout.tableHeight;
  }

  /** Displacement of an articulated prop's joint, in metres or radians. */
  get jointPosition(): number {
    return this.world.state.qpos[this.#qposAddress]!;
  }

  get jointVelocity(): number {
    return this.world.state.qvel[this.#dofAddress]!;
  }
}
