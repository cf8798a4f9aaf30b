// Success tolerances, which set the benchmark's difficulty. docs/tasks.md documents them.

export interface Tolerance {
  /** Maximum distance from the target's centre, in the xy plane. */
  metres: number;
  radians: number;
}

const createTolerance = (millimetres: number, degrees = Infinity): Tolerance => ({
  metres: millimetres / 1000,
  radians: (degrees * Math.PI) / 180,
});

export const TOLERANCES = {
  blockOnPad: createTolerance(0.75, 0.75),
  blockOnBlock: createTolerance(0.75, 0.75),
  towerBase: createTolerance(1.5, 2),
  towerTop: createTolerance(1, 1),
  /** Gap between the peg and each wall of its socket. */
  pegClearance: createTolerance(0.6),
  barOnStrip: createTolerance(1, 0.75),
  puckOnMark: createTolerance(3),
  button: createTolerance(1.25),
  buttonInSequence: createTolerance(1.25),
  buttonInPair: createTolerance(1.25),
  malletOnBell: createTolerance(1.5),
  drawerDisplacement: createTolerance(1.5),
  dialOnMark: createTolerance(Infinity, 0.5),
  beamOnRack: createTolerance(0.75, 0.3),
  barOnPad: createTolerance(1.25, 0.75),
  blockInPan: createTolerance(1, 1.5),
};
