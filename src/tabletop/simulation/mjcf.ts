// Converts a layout to MJCF. MuJoCo assigns body, joint and geom ids in document order.

import { cos, sin } from "../math.ts";
import type { Vec3 } from "../types.ts";
import {
  FINGER_HALF_WIDTH,
  FINGERTIP_LENGTH,
  LINK_LENGTH,
  MAX_OPENING,
  PHYSICS_STEP_SECONDS,
  SERVOS,
  SHOULDER_POSITIONS,
  TCP_OFFSET,
} from "./arm.ts";
import type { Layout } from "./layout.ts";
import { createBox, createCylinder, createSphere, type PlacedProp, type Shape, toVisualOnly } from "./shapes.ts";

export const BODIES_PER_ARM = 5;
/** Index of the gripper among an arm's bodies. */
export const GRIPPER_BODY_INDEX = 2;

/** A shape with the metadata that the renderer needs. */
export interface VisualGeom extends Shape {
  geomId: number;
  isRobot: boolean;
}

// Collision masks. Arm self-collision is disabled, as is collision between articulated and fixed props.
const FIXED_COLLISION = { contype: 1, conaffinity: 0 };
const ARTICULATED_COLLISION = { contype: 2, conaffinity: 0 };
const FREE_COLLISION = { contype: 4, conaffinity: 1 | 2 | 4 };
const ARM_COLLISION = [
  { contype: 8, conaffinity: 1 | 2 | 4 | 16 },
  { contype: 16, conaffinity: 1 | 2 | 4 },
];
const NO_COLLISION = { contype: 0, conaffinity: 0 };

// A negative solref is (-stiffness, -damping). With low damping a carried block slips by 6 mm as the arm swings;
// with stiffness raised to match the damping, objects would bounce off the fingers.
const FINGER_PAD_CONTACT = { condim: 4, friction: [1, 0.02, 0.002], solref: [-40000, -1000], priority: 1 };
const STIFF_CONTACT = { solref: [-100000, -1000], priority: 1 };

const X_AXIS: Vec3 = [1, 0, 0];
const Y_AXIS: Vec3 = [0, 1, 0];
const Z_AXIS: Vec3 = [0, 0, 1];

type Attributes = Record<string, string | number | readonly number[] | undefined>;

function formatElement(name: string, attributes: Attributes, ...children: string[]): string {
  const definedEntries = Object.entries(attributes).filter(([, value]) => value !== undefined);
  const attributeText = definedEntries.map(([key, value]) => ` ${key}="${[value].flat().join(" ")}"`).join("");
  return `<${name}${attributeText}>${children.join("")}</${name}>`;
}

export function buildMjcf(layout: Layout): { xml: string; visualGeoms: VisualGeom[] } {
  const visualGeoms: VisualGeom[] = [];
  const formatGeoms: FormatGeoms = (shapes, attributes, isRobot) =>
    shapes
      .map((shape) => {
        // Geom 0 is the table.
        visualGeoms.push({ ...shape, geomId: visualGeoms.length + 1, isRobot });
        const size = shape.kind === "box" ? shape.halfExtents : [shape.halfExtents[0], shape.halfExtents[2]];
        const geometry = { type: shape.kind, size, pos: shape.offset, zaxis: shape.axis };
        return formatElement("geom", {
          ...geometry,
          ...attributes,
          ...(shape.isVisualOnly && { ...NO_COLLISION, mass: 0 }),
        });
      })
      .join("");

  const worldElements = [
    formatElement("geom", { type: "plane", size: [0, 0, 1], pos: [0, 0, layout.tableHeight], ...FIXED_COLLISION }),
    ...SHOULDER_POSITIONS.map((shoulder) =>
      formatGeoms(createPedestal(shoulder, layout.tableHeight), FIXED_COLLISION, true),
    ),
    ...SHOULDER_POSITIONS.map((_, armIndex) => formatArm(armIndex, formatGeoms)),
    ...layout.props.map((prop) => formatProp(prop, formatGeoms)),
  ];
  const actuators = SHOULDER_POSITIONS.flatMap((_, armIndex) =>
    SERVOS.map(({ kp, kv, maxForce }, jointIndex) =>
      formatElement("position", { joint: `${armIndex}.${jointIndex}`, kp, kv, forcerange: [-maxForce, maxForce] }),
    ),
  );
  const xml = `<mujoco>
    <compiler angle="radian"/>
    <size memory="2M"/>
    <option timestep="${PHYSICS_STEP_SECONDS}" integrator="discrete" cone="elliptic" impratio="50" iterations="20"
      tolerance="1e-6"><flag sleep="enable" multiccd="enable"/></option>
    <default>
      <geom solref="0.02 1" solimp="0.95 0.99 0.001" friction="0.8 0.005 0.002"/>
      <joint solimplimit="0.95 0.99 0.001"/>
    </default>
    <worldbody>${worldElements.join("")}</worldbody>
    <actuator>${actuators.join("")}</actuator>
  </mujoco>`;
  return { xml, visualGeoms };
}

type FormatGeoms = (shapes: Shape[], attributes: Attributes, isRobot: boolean) => string;

function createPedestal([x, y, z]: Vec3, tableHeight: number): Shape[] {
  const columnHalfHeight = (z - tableHeight) / 2;
  return [
    createCylinder(0.062, 0.012, "charcoal", [x, y, tableHeight + 0.012]),
    createCylinder(0.04, columnHalfHeight, "white", [x, y, tableHeight + columnHalfHeight]),
  ].map(toVisualOnly);
}

function formatArm(armIndex: number, formatGeoms: FormatGeoms): string {
  const formatArmGeoms = (shapes: Shape[], mass: number, extraAttributes: Attributes = {}) =>
    formatGeoms(shapes, { ...ARM_COLLISION[armIndex], mass, ...extraAttributes }, true);
  const formatBody = (pos: Vec3, ...content: string[]) => formatElement("body", { pos, gravcomp: 1 }, ...content);
  const formatHinge = (jointIndex: number, axis: Vec3) =>
    formatElement("joint", { name: `${armIndex}.${jointIndex}`, axis, armature: 0.1 });
  const createLinkShapes = (radius: number, hubRadius: number): Shape[] => [
    {
      kind: "capsule",
      halfExtents: [radius, radius, LINK_LENGTH / 2],
      colourName: "white",
      offset: [LINK_LENGTH / 2, 0, 0],
      axis: X_AXIS,
    },
    toVisualOnly({ ...createCylinder(hubRadius, hubRadius * 0.95, "charcoal"), axis: Y_AXIS }),
  ];
  const palmShapes = [
    createBox([0.05, 0.016, 0.013], "charcoal", [0, 0, 0.073 - TCP_OFFSET]),
    { kind: "capsule", halfExtents: [0.018, 0.018, 0.025], colourName: "white", offset: [0, 0, -0.03] } satisfies Shape,
    toVisualOnly(createSphere(0.027, "charcoal")),
  ];
  const formatFinger = (jointIndex: number, side: number) =>
    formatBody(
      [side * 0.005, 0, 0.035 - FINGERTIP_LENGTH - TCP_OFFSET],
      formatElement("joint", {
        name: `${armIndex}.${jointIndex}`,
        type: "slide",
        axis: [side, 0, 0],
        armature: 0.2,
        range: [-0.002, MAX_OPENING / 2 + 0.002],
      }),
      formatArmGeoms([createBox([0.005, FINGER_HALF_WIDTH, 0.035], "grey")], 0.04, FINGER_PAD_CONTACT),
    );
  return formatBody(
    SHOULDER_POSITIONS[armIndex]!,
    formatHinge(0, Z_AXIS),
    formatHinge(1, Y_AXIS),
    formatArmGeoms(createLinkShapes(0.026, 0.044), 0.8),
    formatBody(
      [LINK_LENGTH, 0, 0],
      formatHinge(2, Y_AXIS),
      formatArmGeoms(createLinkShapes(0.021, 0.035), 0.5),
      formatBody(
        [LINK_LENGTH, 0, 0],
        formatHinge(3, Y_AXIS),
        formatHinge(4, X_AXIS),
        formatHinge(5, Z_AXIS),
        formatArmGeoms(palmShapes, 0.15),
        formatFinger(6, -1),
        formatFinger(7, 1),
      ),
    ),
  );
}

function formatProp(
  { mount, position, yaw, shapes, mass = 0.08, damping, hasStiffContacts }: PlacedProp,
  formatGeoms: FormatGeoms,
): string {
  const pose = { pos: position, quat: [cos(yaw / 2), 0, 0, sin(yaw / 2)] };
  if (mount === "fixed")
    return formatElement(
      "body",
      pose,
      formatGeoms(shapes, { ...FIXED_COLLISION, ...(hasStiffContacts && STIFF_CONTACT) }, false),
    );
  const massPerGeom = mass / shapes.filter((shape) => !shape.isVisualOnly).length;
  // Props start at rest, and MuJoCo skips a sleeping body until it is contacted.
  const sleepingBody = { ...pose, sleep: "init" };
  if (mount !== "free") {
    const joint = formatElement("joint", { ...mount, armature: mount.type === "slide" ? 0.05 : 0.001 });
    return formatElement(
      "body",
      { ...sleepingBody, gravcomp: 1 },
      joint,
      formatGeoms(shapes, { ...ARTICULATED_COLLISION, mass: massPerGeom }, false),
    );
  }
  // condim 6 adds rolling friction, without which a ball would never stop.
  const condim = shapes[0]!.kind === "sphere" ? 6 : 3;
  return formatElement(
    "body",
    sleepingBody,
    formatElement("joint", { type: "free", damping }),
    formatGeoms(shapes, { ...FREE_COLLISION, mass: massPerGeom, condim }, false),
  );
}
