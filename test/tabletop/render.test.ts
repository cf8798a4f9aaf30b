import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { sumBy } from "../../src/base/sum.ts";
import { encodeTrace } from "../../src/tabletop/episode/trace.ts";
import { createActionChunk, decodeTrace, HEAD_CAMERA, IMAGE_WIDTH, renderClip } from "../../src/tabletop/index.ts";
import { CLIP_CAMERA } from "../../src/tabletop/render/clip.ts";
import { createObserver } from "../../src/tabletop/render/observer.ts";
import { Rasterizer } from "../../src/tabletop/render/rasterizer.ts";
import { RayCaster } from "../../src/tabletop/render/ray-caster.ts";
import { createTestDirectory } from "../support/index.ts";
import { dealTestUnit, openTestEpisode } from "./support.ts";

const unit = await dealTestUnit("press_button");
const computeMeanAbsoluteError = (a, b) => sumBy(a.keys(), (index) => Math.abs(a[index] - b[index])) / a.length;

test("an observation contains only images, the point cloud and proprioception", async () => {
  using episode = await openTestEpisode("place_block");
  expect(Object.keys(episode.observe()).sort()).toEqual(["cloud", "colour", "depth", "joints", "poses"]);
});

test.each(["drop_ball", "place_block"])("every point of %s's cloud lies on a prop's surface", async (task) => {
  using episode = await openTestEpisode(task, { level: 3 });
  const objects = ["ball", "bin", "block", "pad"].flatMap((kind) => episode.world.listObjects(kind));
  const { positions } = episode.observe().cloud;
  const computeSignedDistance = (point, { kind, halfExtents, offset = [0, 0, 0] }) =>
    kind === "sphere"
      ? Math.hypot(...point) - halfExtents[0]
      : Math.max(...point.map((component, axis) => Math.abs(component - offset[axis]) - halfExtents[axis]));
  expect(positions.length / 3).toBeGreaterThan(500);
  for (let offset = 0; offset < positions.length; offset += 3) {
    const point = [...positions.subarray(offset, offset + 3)];
    const distances = objects.flatMap((object) =>
      object.prop.shapes.map((shape) => Math.abs(computeSignedDistance(object.toLocal(point), shape))),
    );
    expect(Math.min(...distances)).toBeLessThan(5e-5);
  }
});

test("dirty-tile rendering matches brute-force ray casting", async () => {
  using episode = await openTestEpisode("hand_over", { level: 4 });
  for (let chunk = 0; chunk < 9; chunk++) {
    episode.observe();
    episode.act(createActionChunk(episode.getExpertCommands()));
  }
  const { depth, colour } = episode.observe();
  expect(computeSha256(colour)).toBe(computeSha256(createObserver(episode.world)().colour));
  const rayCaster = new RayCaster(episode.world, HEAD_CAMERA);
  const primitives = rayCaster.updatePoses(episode.world.state);
  const bruteForceDepth = depth.map((_, pixel) => {
    rayCaster.castRay((pixel % IMAGE_WIDTH) + 0.5, Math.floor(pixel / IMAGE_WIDTH) + 0.5, primitives);
    return rayCaster.hitDepth;
  });
  expect(computeMeanAbsoluteError(depth, bruteForceDepth)).toBe(0);
});

test("incremental clip frames contain no stale arm or shadow pixels", async () => {
  using episode = await openTestEpisode("carry_beam", { level: 2 });
  const rasterizer = new Rasterizer(episode.world, CLIP_CAMERA);
  while (!episode.outcome) {
    rasterizer.renderFrame(episode.world.state);
    episode.act(createActionChunk(episode.getExpertCommands()));
  }
  const [incrementalFrame, fullFrame] = [rasterizer, new Rasterizer(episode.world, CLIP_CAMERA)].map((instance) =>
    instance.renderFrame(episode.world.state),
  );
  expect(incrementalFrame.filter((value, index) => Math.abs(value - fullFrame[index]) > 24).length).toBeLessThan(300);
});

test.for(["webcodecs", "ffmpeg"])(
  "a clip encoded by %s is H.264 and matches the rendered frames",
  async (encoder, { skip }) => {
    skip(Boolean(spawnSync("ffmpeg", ["-version"]).error), "needs ffmpeg to decode the clip");
    const path = join(createTestDirectory({ "clip.mp4": await renderClip(unit.demoTrace, { encoder }) }), "clip.mp4");
    const decoded = spawnSync("ffmpeg", ["-i", path, "-f", "rawvideo", "-pix_fmt", "yuv420p", "-"], {
      maxBuffer: 1 << 28,
    });
    expect(String(decoded.stderr)).toMatch(/Video: h264.*yuv420p.*480x360.* 20 fps/);

    const { trial, outcome } = decodeTrace(unit.demoTrace);
    using episode = await openTestEpisode(trial.task, trial);
    const renderCurrentFrame = () => new Rasterizer(episode.world, CLIP_CAMERA).renderFrame(episode.world.state);
    const firstFrame = renderCurrentFrame();
    while (!episode.outcome) episode.act(createActionChunk(episode.getExpertCommands()));
    const lastFrame = decoded.stdout.subarray(-firstFrame.length);
    expect(decoded.stdout.length / firstFrame.length).toBe(2 * outcome.steps + 18);
    expect(computeMeanAbsoluteError(lastFrame, renderCurrentFrame())).toBeLessThan(1);
    expect(computeMeanAbsoluteError(lastFrame, firstFrame)).toBeGreaterThan(2);
  },
);

test("the missing-encoder error names the package to install", async () => {
  const { PATH } = process.env;
  onTestFinished(() => {
    process.env.PATH = PATH;
  });
  process.env.PATH = createTestDirectory();
  await expect(renderClip(unit.demoTrace, { encoder: "ffmpeg" })).rejects.toThrow(/install ffmpeg/);
});

test("renderClip rejects a trace that does not replay", async () => {
  const trace = decodeTrace(unit.demoTrace);
  trace.trial.seed++;
  await expect(renderClip(encodeTrace(trace))).rejects.toThrow(/does not replay/);
});
