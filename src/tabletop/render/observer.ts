import type { World } from "../simulation/world.ts";
import { IMAGE_HEIGHT, IMAGE_WIDTH, type Observation, type PointCloud } from "../types.ts";
import { createLookAtCamera } from "./camera.ts";
import { RayCaster, TILE_SIZE } from "./ray-caster.ts";

/** The observation camera. It faces the arms across the table to minimise occlusion. */
export const HEAD_CAMERA = createLookAtCamera({
  width: IMAGE_WIDTH,
  height: IMAGE_HEIGHT,
  eye: [0, 0.78, 0.86],
  target: [0, 0.01, 0.02],
  relativeFocalLength: 1.36,
});
const PIXEL_COUNT = IMAGE_WIDTH * IMAGE_HEIGHT;

/** Returns a function that observes the current state. Its result is independent of earlier calls. */
export function createObserver(world: World): () => Observation {
  const rayCaster = new RayCaster(world, HEAD_CAMERA);
  const { tableColour, lightColour } = world.layout.appearance;
  const colour = new Uint8ClampedArray(3 * PIXEL_COUNT);
  const depth = new Float32Array(PIXEL_COUNT);
  const propMask = new Uint8Array(PIXEL_COUNT);

  function drawTile(tileIndex: number): void {
    const { columnCount, cells } = rayCaster.tiles;
    const left = (tileIndex % columnCount) * TILE_SIZE;
    const top = Math.floor(tileIndex / columnCount) * TILE_SIZE;
    for (let v = top; v < top + TILE_SIZE; v++)
      for (let u = left; u < left + TILE_SIZE; u++) {
        rayCaster.castRay(u + 0.5, v + 0.5, cells[tileIndex]!);
        const { hitPrimitive } = rayCaster;
        const pixel = v * IMAGE_WIDTH + u;
        const albedo = hitPrimitive ? hitPrimitive.albedo : tableColour;
        const illumination = rayCaster.ambientLight + rayCaster.directLight;
        for (let channel = 0; channel < 3; channel++)
          colour[3 * pixel + channel] = albedo[channel]! * lightColour[channel]! * illumination;
        depth[pixel] = rayCaster.hitDepth;
        propMask[pixel] = hitPrimitive && !hitPrimitive.visual.isRobot ? 1 : 0;
      }
  }

  return () => {
    rayCaster.updatePoses(world.state);
    const { dirtyFlags } = rayCaster.tiles;
    for (let tileIndex = 0; tileIndex < dirtyFlags.length; tileIndex++) if (dirtyFlags[tileIndex]) drawTile(tileIndex);
    dirtyFlags.fill(0);
    const image = { colour: new Uint8Array(colour.buffer.slice()), depth: depth.slice() };
    return { ...image, cloud: unproject(image, propMask), ...world.getProprioception() };
  };
}

function unproject({ colour, depth }: Pick<Observation, "colour" | "depth">, mask: Uint8Array): PointCloud {
  const { eye, forward, right, down, focalLength } = HEAD_CAMERA;
  const pixels: number[] = [];
  for (let pixel = mask.indexOf(1); pixel >= 0; pixel = mask.indexOf(1, pixel + 1)) pixels.push(pixel);
  const cloud = { positions: new Float32Array(3 * pixels.length), colours: new Uint8Array(3 * pixels.length) };
  for (let index = 0; index < pixels.length; index++) {
    const pixel = pixels[index]!;
    const imageX = ((pixel % IMAGE_WIDTH) + 0.5 - IMAGE_WIDTH / 2) / focalLength;
    const imageY = (Math.floor(pixel / IMAGE_WIDTH) + 0.5 - IMAGE_HEIGHT / 2) / focalLength;
    for (let axis = 0; axis < 3; axis++) {
      const direction = forward[axis]! + imageX * right[axis]! + imageY * down[axis]!;
      cloud.positions[3 * index + axis] = eye[axis]! + depth[pixel]! * direction;
      cloud.colours[3 * index + axis] = colour[3 * pixel + axis]!;
    }
  }
  return { ...cloud, pixels: Uint16Array.from(pixels) };
}
