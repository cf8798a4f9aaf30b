import type { Colour, Vec3 } from "../types.ts";

export type Rgb = readonly [red: number, green: number, blue: number];

export const PALETTE = {
  red: [226, 58, 52],
  green: [58, 180, 74],
  blue: [50, 96, 226],
  yellow: [246, 204, 44],
  purple: [176, 70, 206],
  cyan: [52, 204, 214],
  white: [240, 240, 236],
  grey: [140, 146, 156],
  charcoal: [58, 62, 72],
  brown: [150, 104, 66],
  orange: [240, 132, 44],
  pink: [244, 164, 184],
} as const satisfies Record<string, Rgb> & Record<Colour, Rgb>;
export type ColourName = keyof typeof PALETTE;

/** One geometric primitive, used for both collision and rendering. */
export interface Shape {
  kind: "box" | "cylinder" | "capsule" | "sphere";
  /** Along the local axes. Cylinders and capsules are aligned with z; a capsule's z value excludes its caps. */
  halfExtents: Vec3;
  colourName: ColourName;
  offset?: Vec3;
  /** Direction of the local z axis. Defaults to +z. */
  axis?: Vec3;
  /** Rendered, but massless and excluded from collisions: a marker, or decoration inside another shape. */
  isVisualOnly?: boolean;
}

export function createBox(halfExtents: Vec3, colourName: ColourName, offset?: Vec3): Shape {
  return { kind: "box", halfExtents, colourName, offset };
}

export function createCylinder(radius: number, halfHeight: number, colourName: ColourName, offset?: Vec3): Shape {
  return { kind: "cylinder", halfExtents: [radius, radius, halfHeight], colourName, offset };
}

export function createSphere(radius: number, colourName: ColourName, offset?: Vec3): Shape {
  return { kind: "sphere", halfExtents: [radius, radius, radius], colourName, offset };
}

export function toVisualOnly(shape: Shape): Shape {
  return { ...shape, isVisualOnly: true };
}

/** Four walls centred on the origin, around an opening with half extents `[x, y, z]`. */
export function createWalls([x, y, z]: Vec3, thickness: number, colourName: ColourName): Shape[] {
  const halfThickness = thickness / 2;
  return [-1, 1].flatMap((side) => [
    createBox([halfThickness, y, z], colourName, [side * (x + halfThickness), 0, 0]),
    createBox([x + thickness, halfThickness, z], colourName, [0, side * (y + halfThickness), 0]),
  ]);
}

/** The single degree of freedom of an articulated prop, zero at its initial pose. Keys are MJCF attributes. */
export interface Joint {
  type: "slide" | "hinge";
  axis: Vec3;
  range: readonly [number, number];
  damping: number;
  stiffness?: number;
  frictionloss?: number;
}

/** An object on the table. Tasks look it up by `kind` and `colour`. */
export interface Prop {
  kind: string;
  colour?: Colour;
  mount: "free" | "fixed" | Joint;
  /** Of the main shape, which is centred on the prop's origin. */
  halfExtents: Vec3;
  shapes: Shape[];
  /** Kilograms. */
  mass?: number;
  /** Viscous damping of a free prop, in N·s/m. */
  damping?: number;
  /** For a fixed prop that objects are forced against: default contacts allow 3 mm of penetration. */
  hasStiffContacts?: boolean;
}

export interface PlacedProp extends Prop {
  position: Vec3;
  yaw: number;
}
