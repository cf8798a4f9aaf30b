import type { Vec3 } from "../types.ts";
import type { Primitive } from "./primitive.ts";

/** Projects a sphere onto the grid. Returns its centre and a conservative radius, both in cells. */
export type Projection = (centre: Vec3, radius: number) => readonly [column: number, row: number, radius: number];

/** A 2D acceleration structure: each cell lists the primitives that may overlap it, so a ray tests only those. */
export class UniformGrid {
  readonly columnCount: number;
  readonly rowCount: number;
  /** Each list is sorted by `geomId`, so that depth ties resolve deterministically. */
  readonly cells: Primitive[][];
  /** 1 for each cell that a primitive has entered, exited or moved within. The caller clears the flags. */
  readonly dirtyFlags: Uint8Array;
  readonly #project: Projection;
  readonly #cellsByPrimitive = new Map<Primitive, number[]>();

  constructor(columnCount: number, rowCount: number, project: Projection) {
    this.columnCount = columnCount;
    this.rowCount = rowCount;
    this.cells = Array.from({ length: columnCount * rowCount }, () => []);
    this.dirtyFlags = new Uint8Array(columnCount * rowCount).fill(1);
    this.#project = project;
  }

  updatePrimitive(primitive: Primitive): void {
    for (const cellIndex of this.#cellsByPrimitive.get(primitive) ?? []) {
      const cellPrimitives = this.cells[cellIndex]!;
      for (let index = cellPrimitives.indexOf(primitive); index < cellPrimitives.length - 1; index++)
        cellPrimitives[index] = cellPrimitives[index + 1]!;
      cellPrimitives.pop();
      this.dirtyFlags[cellIndex] = 1;
    }
    const overlappingCells = this.#findOverlappingCells(primitive);
    for (const cellIndex of overlappingCells) {
      const cellPrimitives = this.cells[cellIndex]!;
      let index = cellPrimitives.length;
      for (; index > 0 && cellPrimitives[index - 1]!.visual.geomId > primitive.visual.geomId; index--)
        cellPrimitives[index] = cellPrimitives[index - 1]!;
      cellPrimitives[index] = primitive;
      this.dirtyFlags[cellIndex] = 1;
    }
    this.#cellsByPrimitive.set(primitive, overlappingCells);
  }

  #findOverlappingCells({ boundingEndpoints, boundingRadius }: Primitive): number[] {
    const [ax, ay, aRadius] = this.#project(boundingEndpoints[0], boundingRadius);
    const [bx, by, bRadius] = this.#project(boundingEndpoints[1], boundingRadius);
    const projectedRadius = Math.max(aRadius, bRadius);
    const maxDistance = projectedRadius + Math.SQRT1_2;
    const [dx, dy] = [bx - ax, by - ay];
    const inverseLengthSquared = 1 / (dx * dx + dy * dy || 1);
    const firstColumn = Math.max(0, Math.floor(Math.min(ax, bx) - projectedRadius));
    const lastColumn = Math.min(this.columnCount - 1, Math.floor(Math.max(ax, bx) + projectedRadius));
    const lastRow = Math.min(this.rowCount - 1, Math.floor(Math.max(ay, by) + projectedRadius));
    const overlappingCells: number[] = [];
    for (let row = Math.max(0, Math.floor(Math.min(ay, by) - projectedRadius)); row <= lastRow; row++)
      for (let column = firstColumn; column <= lastColumn; column++) {
        const x = column + 0.5 - ax;
        const y = row + 0.5 - ay;
        const t = Math.min(1, Math.max(0, (x * dx + y * dy) * inverseLengthSquared));
        const offsetX = x - t * dx;
        const offsetY = y - t * dy;
        if (offsetX * offsetX + offsetY * offsetY < maxDistance * maxDistance)
          overlappingCells.push(row * this.columnCount + column);
      }
    return overlappingCells;
  }
}
