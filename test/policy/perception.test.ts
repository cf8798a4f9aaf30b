import * as fc from "fast-check";
import { expect, test } from "vitest";
import { OBJECT_FEATURE_COUNT } from "../../src/policy/architecture.ts";
import { FeatureExtractor, OBJECT_COLUMNS } from "../../src/policy/perception/features.ts";
import { measureGeometry } from "../../src/policy/perception/geometry.ts";
import { collectRollouts } from "../../src/policy/training/rollouts.ts";
import { createActionChunk, openEpisode, TASK_NAMES } from "../../src/tabletop/index.ts";
import { planarDistance, rotateZ, wrapAngle } from "../../src/tabletop/math.ts";

test("measures a box's centre, sides and yaw from its corners", async () => {
  const createDoubleArbitrary = (min, max) => fc.double({ min, max, noNaN: true });
  const property = fc.property(
    createDoubleArbitrary(-0.3, 0.3),
    createDoubleArbitrary(-1.5, 1.5),
    createDoubleArbitrary(0.03, 0.1),
    (x, yaw, halfLength) => {
      const corners = [-1, 1].flatMap((u) => [-1, 1].map((v) => rotateZ([0.01 * u, halfLength * v, 0.04], yaw)));
      const geometry = measureGeometry(Float32Array.from(corners.flatMap(([a, b, c]) => [a + x, b, c])), [
        { start: 0, end: 4 },
      ]);
      expect([geometry.x, geometry.y, geometry.halfLength, geometry.top]).toEqual(
        [x, 0, halfLength, 0.04].map((value) => expect.closeTo(value, 3)),
      );
      expect(Math.abs(wrapAngle(geometry.longYaw - yaw, Math.PI))).toBeLessThan(0.005);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("detects the blocks and pads, and tracks the carried block", async () => {
  using episode = await openEpisode({ task: "place_block", level: 1, seed: 3, goal: 0, stepLimit: 120 });
  const extractor = new FeatureExtractor();
  extractor.extractFeatures(episode.observe());
  expect(extractor.objects).toHaveLength(6);
  const { subject, destination } = episode.getExpertCommands().find((move) => move.subject);
  const isNear = ({ x, y }, { position }) => planarDistance([x, y, 0], position) < 0.006;
  const block = extractor.objects.find(({ latest }) => isNear(latest, subject));
  while (!episode.outcome) {
    episode.act(createActionChunk(episode.getExpertCommands()));
    extractor.extractFeatures(episode.observe());
  }
  expect(extractor.objects).toHaveLength(6);
  expect(planarDistance([block.latest.x, block.latest.y, 0], destination.position)).toBeLessThan(0.02);
  expect(isNear(block.first, subject)).toBe(true);
});

test("an empty point cloud yields zero object features", () => {
  const cloud = { positions: new Float32Array(), colours: new Uint8Array(), pixels: new Uint16Array() };
  const { objects, arms } = new FeatureExtractor().extractFeatures({ cloud, poses: new Float32Array(16) });
  expect([objects.some(Boolean), arms.every(Number.isFinite)]).toEqual([false, true]);
});

test.each(TASK_NAMES)(
  "rollouts of %s at level 4 have finite features, and pointers to detected objects",
  async (task) => {
    const { group } = await collectRollouts({ task, level: 4, seed: 1 });
    expect([...group.demo_things, ...group.demo_visits].every(Number.isFinite)).toBe(true);
    for (const { things: objects, pointers, roles } of group.steps) {
      expect(objects.every(Number.isFinite)).toBe(true);
      for (const row of pointers.filter(Boolean))
        expect(objects[(row - 1) * OBJECT_FEATURE_COUNT + OBJECT_COLUMNS.present]).toBe(1);
      expect(roles).toContain(1);
    }
  },
);
