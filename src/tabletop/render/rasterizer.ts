import type { GeomPoses, World } from "../simulation/world.ts";
import type { Camera } from "./camera.ts";
import { I420Frame, toYuv } from "./i420-frame.ts";
import { RayCaster, TILE_SIZE } from "./ray-caster.ts";
import { ShadowGrid } from "./shadow-grid.ts";

/** Channels of a sample: Y, Cb and Cr if the ray hit a primitive, or the illumination if it hit the table. */
const [LUMA, CB, CR, TABLE_LIGHT] = [0, 1, 2, 3] as const;
const CHANNEL_COUNT = 4;
const CORNERS_PER_SIDE = TILE_SIZE + 1;
const CENTRE_OFFSET = CHANNEL_COUNT * CORNERS_PER_SIDE * CORNERS_PER_SIDE;
/** Per channel. A square is interpolated if the absolute differences along its two diagonals sum to less than this. */
const EDGE_THRESHOLDS = Float64Array.of(34, 17, 17, 40);
/** Pose changes below this, in metres or radians, are invisible and are not redrawn. */
const MOTION_TOLERANCE = 2e-4;
const GRID_SPACING = 0.1;
const GRID_LINE_HALF_WIDTH = 0.0025;

/** The texture costs several frames to compute, and consecutive clips usually share it. */
let textureCache: { camera: Camera; tableHeight: number; texture: Float32Array } | undefined;

/** Renders clip frames by adaptive ray sampling, with shadows, specular highlights and antialiasing. Never hashed. */
export class Rasterizer {
  readonly #rayCaster: RayCaster;
  readonly #shadows: ShadowGrid;
  readonly #width: number;
  readonly #frame: I420Frame;
  /** The table's brightness multiplier per pixel, in screen space. */
  readonly #tableTexture: Float32Array;
  readonly #tableYuv = new Float64Array(3);
  readonly #lightColour: Float64Array;
  /** The Blinn-Phong half vector between the light and view directions. */
  readonly #halfVector: Float64Array;
  /** Lazily computed samples at the pixel corners of the current tile, then one slot for a pixel centre. */
  readonly #samples = new Float64Array(CENTRE_OFFSET + CHANNEL_COUNT);
  readonly #sampledFlags = new Uint8Array(CORNERS_PER_SIDE * CORNERS_PER_SIDE);
  #tileIndex = 0;
  #tileLeft = 0;
  #tileTop = 0;

  constructor(world: World, camera: Camera) {
    const { tableColour, lightColour, lightDirection } = world.layout.appearance;
    const { width, height } = camera;
    this.#rayCaster = new RayCaster(world, camera);
    this.#shadows = new ShadowGrid(lightDirection, this.#rayCaster.tiles.cells.length);
    this.#width = width;
    this.#frame = new I420Frame(width, height);
    const { tableHeight } = world.layout;
    if (textureCache?.camera !== camera || textureCache.tableHeight !== tableHeight)
      textureCache = { camera, tableHeight, texture: createTableTexture(this.#rayCaster, camera) };
    this.#tableTexture = textureCache.texture;
    toYuv(
      (tableColour[0] * lightColour[0]) / 255,
      (tableColour[1] * lightColour[1]) / 255,
      (tableColour[2] * lightColour[2]) / 255,
      this.#tableYuv,
    );
    this.#lightColour = Float64Array.from(lightColour);
    const halfVector = lightDirection.map((component, axis) => component - camera.forward[axis]!);
    this.#halfVector = Float64Array.from(halfVector, (component) => component / Math.hypot(...halfVector));
  }

  /** Returns an I420 frame. The next call overwrites the same buffer. */
  renderFrame(geomPoses: GeomPoses): Uint8Array {
    for (const primitive of this.#rayCaster.updatePoses(geomPoses, MOTION_TOLERANCE))
      this.#shadows.updatePrimitive(primitive);
    const { dirtyFlags, columnCount, cells } = this.#rayCaster.tiles;
    for (let tileIndex = 0; tileIndex < dirtyFlags.length; tileIndex++) {
      if (!dirtyFlags[tileIndex] && !this.#shadows.isTileDirty(tileIndex)) continue;
      this.#tileIndex = tileIndex;
      this.#tileLeft = (tileIndex % columnCount) * TILE_SIZE;
      this.#tileTop = Math.floor(tileIndex / columnCount) * TILE_SIZE;
      this.#sampledFlags.fill(0);
      this.#shadows.beginTile(tileIndex);
      // Primitives can be only two pixels wide; shadows are wider, and can be sampled more coarsely.
      const size = cells[tileIndex]!.length ? 2 : 4;
      for (let y = 0; y < TILE_SIZE; y += size) for (let x = 0; x < TILE_SIZE; x += size) this.#drawSquare(x, y, size);
      this.#frame.flushTileChroma(this.#tileLeft, this.#tileTop);
    }
    dirtyFlags.fill(0);
    this.#shadows.clearDirtyFlags();
    return this.#frame.bytes;
  }

  #drawSquare(x: number, y: number, size: number): void {
    const samples = this.#samples;
    const a = this.#sampleCorner(x, y);
    const b = this.#sampleCorner(x + size, y);
    const c = this.#sampleCorner(x, y + size);
    const d = this.#sampleCorner(x + size, y + size);
    let isSmooth = true;
    for (let channel = 0; channel < CHANNEL_COUNT && isSmooth; channel++)
      isSmooth =
        Math.abs(samples[a + channel]! - samples[d + channel]!) +
          Math.abs(samples[b + channel]! - samples[c + channel]!) <
        EDGE_THRESHOLDS[channel]!;
    if (!isSmooth && size > 1) {
      const halfSize = size / 2;
      for (let quadrant = 0; quadrant < 4; quadrant++)
        this.#drawSquare(x + halfSize * (quadrant & 1), y + halfSize * (quadrant >> 1), halfSize);
      return;
    }
    if (isSmooth) {
      this.#fillSquare(x, y, size, a, b, c, d);
      return;
    }
    // Antialias an edge pixel: weight its centre sample and the mean of its corners equally.
    this.#shadeSample(x + 0.5, y + 0.5, CENTRE_OFFSET);
    for (let channel = 0; channel < CHANNEL_COUNT; channel++)
      samples[CENTRE_OFFSET + channel] =
        (samples[CENTRE_OFFSET + channel]! + computeCornerMean(samples, channel, a, b, c, d)) / 2;
    this.#fillSquare(x, y, 1, CENTRE_OFFSET, CENTRE_OFFSET, CENTRE_OFFSET, CENTRE_OFFSET);
  }

  /** Interpolates luma bilinearly between the corner samples. Chroma is subsampled, and uses their mean. */
  #fillSquare(x: number, y: number, size: number, a: number, b: number, c: number, d: number): void {
    const samples = this.#samples;
    const texture = this.#tableTexture;
    const tableYuv = this.#tableYuv;
    const firstPixel = (this.#tileTop + y) * this.#width + this.#tileLeft + x;
    const step = 1 / size;
    for (let dy = 0; dy < size; dy++) {
      const ty = (dy + 0.5) * step;
      const leftLuma = lerp(samples[a + LUMA]!, samples[c + LUMA]!, ty);
      const rightLuma = lerp(samples[b + LUMA]!, samples[d + LUMA]!, ty);
      const leftLight = lerp(samples[a + TABLE_LIGHT]!, samples[c + TABLE_LIGHT]!, ty);
      const rightLight = lerp(samples[b + TABLE_LIGHT]!, samples[d + TABLE_LIGHT]!, ty);
      for (let dx = 0; dx < size; dx++) {
        const tx = (dx + 0.5) * step;
        const pixel = firstPixel + dy * this.#width + dx;
        const illumination = lerp(leftLight, rightLight, tx) * texture[pixel]!;
        this.#frame.setLuma(pixel, lerp(leftLuma, rightLuma, tx) + illumination * tableYuv[LUMA]!);
      }
    }
    const illumination = computeCornerMean(samples, TABLE_LIGHT, a, b, c, d) * texture[firstPixel]!;
    const cb = computeCornerMean(samples, CB, a, b, c, d) + illumination * tableYuv[CB]!;
    this.#frame.addChroma(x, y, size, cb, computeCornerMean(samples, CR, a, b, c, d) + illumination * tableYuv[CR]!);
  }

  /** Shades the corner at (x, y) on first use, and returns its offset in `#samples`. */
  #sampleCorner(x: number, y: number): number {
    const cornerIndex = y * CORNERS_PER_SIDE + x;
    if (!this.#sampledFlags[cornerIndex]) this.#shadeSample(x, y, CHANNEL_COUNT * cornerIndex);
    this.#sampledFlags[cornerIndex] = 1;
    return CHANNEL_COUNT * cornerIndex;
  }

  #shadeSample(x: number, y: number, offset: number): void {
    const rayCaster = this.#rayCaster;
    const samples = this.#samples;
    rayCaster.castRay(this.#tileLeft + x, this.#tileTop + y, rayCaster.tiles.cells[this.#tileIndex]!);
    const { hitPrimitive, hitPoint, hitNormal } = rayCaster;
    let { directLight } = rayCaster;
    // The arms receive no shadows: they cover many pixels and are rarely occluded from the light.
    if (directLight > 0 && !hitPrimitive?.visual.isRobot && this.#shadows.isOccluded(hitPoint, hitPrimitive))
      directLight = 0;
    const illumination = rayCaster.ambientLight + directLight;
    if (!hitPrimitive) {
      samples[offset + LUMA] = samples[offset + CB] = samples[offset + CR] = 0;
      samples[offset + TABLE_LIGHT] = 255 * illumination;
      return;
    }
    const halfVector = this.#halfVector;
    let specular =
      directLight > 0
        ? hitNormal[0]! * halfVector[0]! + hitNormal[1]! * halfVector[1]! + hitNormal[2]! * halfVector[2]!
        : 0;
    for (let squaring = 0; squaring < 5; squaring++) specular *= specular;
    const { albedo } = hitPrimitive;
    const lightColour = this.#lightColour;
    const red = Math.min(255, albedo[0]! * lightColour[0]! * illumination + 40 * specular);
    const green = Math.min(255, albedo[1]! * lightColour[1]! * illumination + 40 * specular);
    const blue = Math.min(255, albedo[2]! * lightColour[2]! * illumination + 40 * specular);
    toYuv(red, green, blue, samples, offset);
    samples[offset + TABLE_LIGHT] = 0;
  }
}

function lerp(from: number, to: number, t: number): number {
  return from + (to - from) * t;
}

function computeCornerMean(samples: Float64Array, channel: number, a: number, b: number, c: number, d: number): number {
  return (samples[a + channel]! + samples[b + channel]! + samples[c + channel]! + samples[d + channel]!) / 4;
}

/** A faint 10 cm grid that shows scale, multiplied by a radial falloff. */
function createTableTexture(rayCaster: RayCaster, { width, height }: Camera): Float32Array {
  const computeGridDistance = (coordinate: number) =>
    Math.abs(coordinate - GRID_SPACING * Math.floor(coordinate / GRID_SPACING + 0.5));
  const texture = new Float32Array(width * height);
  const noPrimitives: never[] = [];
  for (let v = 0; v < height; v++)
    for (let u = 0; u < width; u++) {
      rayCaster.castRay(u + 0.5, v + 0.5, noPrimitives);
      const x = rayCaster.hitPoint[0]!;
      const y = rayCaster.hitPoint[1]!;
      const lineCoverage = Math.max(
        0,
        1 - Math.min(computeGridDistance(x), computeGridDistance(y)) / GRID_LINE_HALF_WIDTH,
      );
      const radiusSquared = x * x + y * y;
      texture[v * width + u] =
        (0.5 + 0.5 / (1 + 1.6 * radiusSquared)) *
        (1 - (0.09 * lineCoverage) / (1 + 12 * radiusSquared * radiusSquared));
    }
  return texture;
}
