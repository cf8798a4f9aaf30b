// Props shared between tasks, so that the scene alone does not identify the task.

import type { Area, Layout } from "../simulation/layout.ts";
import { createBox, createCylinder, type Joint, type Prop, type Shape, toVisualOnly } from "../simulation/shapes.ts";
import { COLOURS, type Colour, type Goal } from "../types.ts";

/** Manipulated objects use the first three colours, and their targets use the other three. */
export const OBJECT_COLOURS = COLOURS.slice(0, 3);
export const TARGET_COLOURS = COLOURS.slice(3);

/** The Cartesian product of `lists`, excluding tuples that repeat a colour. */
export function listGoals(...lists: (readonly Colour[])[]): Goal[] {
  return lists.reduce<Goal[]>(
    (goals, list) =>
      goals.flatMap((goal) => list.filter((colour) => !goal.includes(colour)).map((colour) => [...goal, colour])),
    [[]],
  );
}

/** Creates a prop with a single shape. */
export function createProp(kind: string, mount: Prop["mount"], shape: Shape): Prop {
  return {
    kind,
    colour: COLOURS.find((colour) => colour === shape.colourName),
    mount,
    halfExtents: shape.halfExtents,
    shapes: [shape],
  };
}

export function createBlock(colour: Colour, scale: number): Prop {
  const halfSize = 0.02 * scale;
  return createProp("block", "free", createBox([halfSize, halfSize, halfSize], colour));
}

export function createBar(colour: Colour, halfLength: number, scale: number): Prop {
  return createProp("bar", "free", createBox([0.014 * scale, halfLength, 0.014 * scale], colour));
}

export function createPad(colour: Colour, halfWidth: number, halfLength: number): Prop {
  return createProp("pad", "fixed", createBox([halfWidth, halfLength, 0.002], colour));
}

/** A flat, visual-only disc. */
export function createMarker(colour: Colour, radius: number): Prop {
  return createProp("mark", "fixed", toVisualOnly(createCylinder(radius, 0.0005, colour)));
}

export function scatterBlocksAndPads(layout: Layout): void {
  for (const colour of TARGET_COLOURS) {
    const halfSize = 0.034 * layout.sampleScale();
    layout.scatterProp(createPad(colour, halfSize, halfSize));
  }
  for (const colour of OBJECT_COLOURS) layout.scatterProp(createBlock(colour, layout.sampleScale()));
}

export const BUTTON_STROKE = 0.014;
const PLUNGER_JOINT = { type: "slide", axis: [0, 0, -1], range: [0, BUTTON_STROKE], damping: 2 } as const;
const LATCHING_JOINT: Joint = { ...PLUNGER_JOINT, frictionloss: 3 };
export const SPRING_JOINT: Joint = { ...PLUNGER_JOINT, stiffness: 150 };

/** Adds a coloured cap on `joint`, inside a fixed collar. */
export function addButton(layout: Layout, colour: Colour, joint: Joint, area?: Area): void {
  const radius = 0.018 * layout.sampleScale();
  const collar = createProp("collar", "fixed", createCylinder(radius + 0.007, 0.008, "charcoal"));
  const basePosition = layout.sampleFreePosition(collar, area);
  layout.addProp(collar, basePosition);
  layout.addProp(createProp("button", joint, createCylinder(radius, 0.01, colour)), [
    basePosition[0],
    basePosition[1],
    0.014,
  ]);
}

export function scatterButtons(layout: Layout): void {
  for (const colour of COLOURS) addButton(layout, colour, LATCHING_JOINT);
}
