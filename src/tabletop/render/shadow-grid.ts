import type { Vec3 } from "../types.ts";
import type { Primitive } from "./primitive.ts";
import { UniformGrid } from "./uniform-grid.ts";

const CELL_SIZE = 0.016;
const CELLS_PER_SIDE = 112;

/** Accelerates shadow rays with a light-space grid, and tracks which cells each image tile depends on. */
export class ShadowGrid {
  readonly #grid: UniformGrid;
  /** Horizontal components of the light direction per unit of z. */
  readonly #slopeX: number;
  readonly #slopeY: number;
  readonly #ray = new Float64Array(6);
  /** Per tile, the bounds of the cells queried: first column, last column, first row, last row. */
  readonly #tileCellBounds: Int16Array;
  #tileIndex = 0;

  constructor(lightDirection: Vec3, tileCount: number) {
    this.#slopeX = lightDirection[0] / lightDirection[2];
    this.#slopeY = lightDirection[1] / lightDirection[2];
    this.#ray.set(lightDirection, 3);
    this.#tileCellBounds = new Int16Array(4 * tileCount);
    this.#grid = new UniformGrid(CELLS_PER_SIDE, CELLS_PER_SIDE, ([x, y, z], radius) => [
      this.#projectToColumn(x, z),
      this.#projectToRow(y, z),
      radius / lightDirection[2] / CELL_SIZE,
    ]);
  }

  updatePrimitive(primitive: Primitive): void {
    this.#grid.updatePrimitive(primitive);
  }

  /** Resets the tile's cell bounds. Call before drawing it, so that `isTileDirty` is valid afterwards. */
  beginTile(tileIndex: number): void {
    const bounds = this.#tileCellBounds;
    const offset = 4 * tileIndex;
    bounds[offset] = bounds[offset + 2] = CELLS_PER_SIDE;
    bounds[offset + 1] = bounds[offset + 3] = -1;
    this.#tileIndex = tileIndex;
  }

  /** Whether a primitive other than `surface` blocks the shadow ray from `point`. */
  isOccluded(point: Float64Array, surface: Primitive | undefined): boolean {
    const column = Math.floor(this.#projectToColumn(point[0]!, point[2]!));
    const row = Math.floor(this.#projectToRow(point[1]!, point[2]!));
    if (column < 0 || row < 0 || column >= CELLS_PER_SIDE || row >= CELLS_PER_SIDE) return false;
    const bounds = this.#tileCellBounds;
    const offset = 4 * this.#tileIndex;
    if (column < bounds[offset]!) bounds[offset] = column;
    if (column > bounds[offset + 1]!) bounds[offset + 1] = column;
    if (row < bounds[offset + 2]!) bounds[offset + 2] = row;
    if (row > bounds[offset + 3]!) bounds[offset + 3] = row;
    const occluders = this.#grid.cells[row * CELLS_PER_SIDE + column]!;
    if (occluders.length === 0) return false;
    const ray = this.#ray;
    // Shadow bias: offsetting the origin stops coplanar faces from shadowing each other.
    for (let axis = 0; axis < 3; axis++) ray[axis] = point[axis]! + 2e-4 * ray[axis + 3]!;
    for (let index = 0; index < occluders.length; index++)
      if (occluders[index] !== surface && occluders[index]!.intersect(ray) < Infinity) return true;
    return false;
  }

  /** Whether any cell that the tile depends on has changed since `clearDirtyFlags`. */
  isTileDirty(tileIndex: number): boolean {
    const bounds = this.#tileCellBounds;
    const offset = 4 * tileIndex;
    for (let row = bounds[offset + 2]!; row <= bounds[offset + 3]!; row++)
      for (let column = bounds[offset]!; column <= bounds[offset + 1]!; column++)
        if (this.#grid.dirtyFlags[row * CELLS_PER_SIDE + column]) return true;
    return false;
  }

  clearDirtyFlags(): void {
    this.#grid.dirtyFlags.fill(0);
  }

  #projectToColumn(x: number, z: number): number {
    return (x - z * this.#slopeX) / CELL_SIZE + CELLS_PER_SIDE / 2;
  }

  #projectToRow(y: number, z: number): number {
    return (y - z * this.#slopeY) / CELL_SIZE + CELLS_PER_SIDE / 2;
  }
}
