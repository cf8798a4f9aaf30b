import { add, clamp, length, normalize, planarDistance, rotateZ } from "../math.ts";
import { Random } from "../random.ts";
import type { Level, Vec3 } from "../types.ts";
import { type ColourName, createBox, createCylinder, PALETTE, type PlacedProp, type Prop, type Rgb } from "./shapes.ts";

/** The xy ranges from which a prop's centre is sampled. */
export interface Area {
  x: readonly [number, number];
  y: readonly [number, number];
}

/** Within both arms' workspaces. */
const SHARED_AREA: Area = { x: [-0.25, 0.25], y: [-0.12, 0.14] };
const CLUTTER_AREA: Area = { x: [-0.32, 0.32], y: [-0.17, 0.2] };
const CLUTTER_COLOURS: ColourName[] = ["orange", "pink", "brown", "grey"];
/** Margin around each prop's footprint, so that an open gripper fits between two props. */
const FINGER_CLEARANCE = 0.018;

/** The left (`side` = -1) or right (1) area of the table, far enough apart for both arms to operate at once. */
export function getSideArea(side: number): Area {
  return { x: side < 0 ? [-0.28, -0.09] : [0.09, 0.28], y: SHARED_AREA.y };
}

/** A scene's colours and lighting. */
export interface Appearance {
  palette: Record<ColourName, Rgb>;
  tableColour: Rgb;
  /** Unit vector towards the directional light. */
  lightDirection: Vec3;
  /** Light intensity per channel. */
  lightColour: Rgb;
}

interface Disc {
  centre: Vec3;
  radius: number;
}

/** Samples a scene's props and appearance. It never receives the goal, so the scene cannot leak it. */
export class Layout {
  readonly props: PlacedProp[] = [];
  readonly random: Random;
  readonly tableHeight: number;
  readonly appearance: Appearance;
  readonly #sizeRandom: Random;
  readonly #level: Level;
  readonly #occupiedDiscs: Disc[] = [];

  constructor(seed: number, level: Level, buildScene: (layout: Layout) => void) {
    this.#level = level;
    this.random = new Random(seed, "poses");
    this.#sizeRandom = new Random(seed, "sizes");
    this.tableHeight = level >= 2 ? new Random(seed, "table").nextSymmetric(0.03) : 0;
    this.appearance = sampleAppearance(seed, level);
    buildScene(this);
    if (level >= 4) this.#addClutter();
  }

  /** Samples a size multiplier for one prop: 1 below level 3. */
  sampleScale(): number {
    return this.#level >= 3 ? this.#sizeRandom.nextUniform(0.85, 1.15) : 1;
  }

  /** Adds `prop` at `basePosition`, whose z is the gap between the table and the prop's underside. */
  addProp(prop: Prop, basePosition: Vec3, yaw = 0): void {
    const position = add(basePosition, [0, 0, this.tableHeight + prop.halfExtents[2]]);
    this.props.push({ ...prop, position, yaw });
    this.#occupiedDiscs.push(...computeFootprint(prop, basePosition, yaw));
  }

  /** Adds `prop` at a random unoccupied position in `area`, with a yaw within ±`maxYaw`. */
  scatterProp(prop: Prop, { area = SHARED_AREA, maxYaw = 0.5 } = {}): void {
    const yaw = this.random.nextSymmetric(maxYaw);
    this.addProp(prop, this.sampleFreePosition(prop, area, yaw), yaw);
  }

  /** Rejection-samples a position without overlap. After 200 attempts, returns the one with the least overlap. */
  sampleFreePosition(prop: Prop, area = SHARED_AREA, yaw = 0): Vec3 {
    const discs = computeFootprint(prop, [0, 0, 0], yaw);
    let best = { basePosition: [0, 0, 0] as Vec3, clearance: -Infinity };
    for (let attempt = 0; attempt < 200 && best.clearance < 0; attempt++) {
      const basePosition: Vec3 = [this.random.nextUniform(...area.x), this.random.nextUniform(...area.y), 0];
      let clearance = Infinity;
      for (const { centre, radius } of discs)
        for (const other of this.#occupiedDiscs)
          clearance = Math.min(
            clearance,
            planarDistance(add(basePosition, centre), other.centre) - radius - other.radius,
          );
      if (clearance > best.clearance) best = { basePosition, clearance };
    }
    return best.basePosition;
  }

  /** Marks a disc as occupied, so that props sampled later avoid it. */
  reserveDisc(centre: Vec3, radius: number): void {
    this.#occupiedDiscs.push({ centre, radius });
  }

  #addClutter(): void {
    for (const colourName of CLUTTER_COLOURS) {
      const sampleExtent = () => this.random.nextUniform(0.012, 0.022);
      const shape = this.random.nextInt(2)
        ? createBox([sampleExtent(), sampleExtent(), sampleExtent()], colourName)
        : createCylinder(sampleExtent(), sampleExtent(), colourName);
      const prop: Prop = { kind: "clutter", mount: "free", halfExtents: shape.halfExtents, shapes: [shape] };
      this.scatterProp(prop, { area: CLUTTER_AREA, maxYaw: Math.PI });
    }
  }
}

/** Approximates a prop's footprint by a row of discs along its longer axis. */
function computeFootprint({ halfExtents: [x, y] }: Prop, basePosition: Vec3, yaw: number): Disc[] {
  const [shortExtent, longExtent] = [Math.min(x, y), Math.max(x, y)];
  const discCount = Math.ceil(longExtent / shortExtent);
  return Array.from({ length: discCount }, (_, index) => {
    const offset = ((2 * index + 1) / discCount - 1) * longExtent;
    const centre = add(basePosition, rotateZ(x > y ? [offset, 0, 0] : [0, offset, 0], yaw));
    return { centre, radius: length(shortExtent, longExtent / discCount) + FINGER_CLEARANCE };
  });
}

function sampleAppearance(seed: number, level: Level): Appearance {
  const random = new Random(seed, "look");
  const jitterColour = ([red, green, blue]: Rgb, limit: number, max: number): Rgb => {
    const jitterChannel = (channel: number) => clamp(channel + random.nextSymmetric(limit), 0, max);
    return [jitterChannel(red), jitterChannel(green), jitterChannel(blue)];
  };
  const appearance: Appearance = {
    palette: { ...PALETTE },
    tableColour: [214, 206, 192],
    lightDirection: normalize([0.35, 0.3, 1]),
    lightColour: [1, 1, 1],
  };
  if (level >= 2) {
    const intensity = random.nextUniform(0.75, 1.1);
    const greyLevel = random.nextUniform(130, 220);
    appearance.lightDirection = normalize([random.nextSymmetric(0.7), random.nextUniform(-0.2, 0.7), 1]);
    appearance.lightColour = jitterColour([intensity, intensity, intensity], 0.06, 2);
    appearance.tableColour = jitterColour([greyLevel, greyLevel, greyLevel], 16, 255);
  }
  if (level >= 3)
    for (const colourName of Object.keys(PALETTE) as ColourName[])
      appearance.palette[colourName] = jitterColour(PALETTE[colourName], 26, 255);
  return appearance;
}
