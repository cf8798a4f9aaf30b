import { sum } from "../../sum.ts";

/** The maximum code length of a byte. */
export const MAX_DEPTH = 24;

/**
 * A Huffman tree over the 256 bytes. A byte is predicted as a sequence of binary decisions, so the probabilities sum to
 * 1 for any network output, and English averages under 5 decisions per byte instead of 8.
 */
export class ByteTree {
  /** Per byte, the branches from the root, each encoded as `2 * node + side` (0 is left, 1 is right). */
  readonly paths: Int32Array[] = [];
  /** The bytes from the leftmost leaf to the rightmost. */
  readonly leaves: number[] = [];
  /** At `256 * a + b`, the length of the common prefix of the paths of bytes a and b. */
  readonly sharedDepth = new Uint8Array(256 * 256);

  constructor(byteCounts: Int32Array) {
    type Node = { weight: number; id: number; children?: Node[] };
    // The pseudocount keeps the depth of bytes absent from the corpus within MAX_DEPTH.
    const pseudocount = 1 + sum(byteCounts) / 2 ** 15;
    const forest: Node[] = Array.from(byteCounts, (count, id) => ({ weight: count + pseudocount, id }));
    for (let id = 0; forest.length > 1; id++) {
      const children = forest.sort((a, b) => b.weight - a.weight).splice(-2);
      forest.push({ weight: children[0]!.weight + children[1]!.weight, id, children });
    }
    const assignPaths = ({ id, children }: Node, path: number[]): number[] => {
      if (!children) {
        this.paths[id] = Int32Array.from(path);
        this.sharedDepth[257 * id] = path.length;
        return [id];
      }
      const [left, right] = children.map((child, side) => assignPaths(child, [...path, 2 * id + side])) as [
        number[],
        number[],
      ];
      for (const a of left)
        for (const b of right) this.sharedDepth[256 * a + b] = this.sharedDepth[256 * b + a] = path.length;
      return [...left, ...right];
    };
    this.leaves = assignPaths(forest[0]!, []);
  }
}
