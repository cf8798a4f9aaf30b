// node scripts/task-pictures.ts
// Renders the images in docs/tasks.md from expert episodes. Requires ffmpeg.
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../src/base/paths.ts";
import {
  createActionChunk,
  HEAD_CAMERA,
  LEVELS,
  MAX_EXPERT_STEPS,
  openEpisode,
  TASK_NAMES,
} from "../src/tabletop/index.ts";
import { createLookAtCamera } from "../src/tabletop/render/camera.ts";
import { CLIP_CAMERA } from "../src/tabletop/render/clip.ts";
import { Rasterizer } from "../src/tabletop/render/rasterizer.ts";

const CLOSE_UP_CAMERA = createLookAtCamera({
  width: 1200,
  height: 800,
  eye: CLIP_CAMERA.eye,
  target: [0, 0, 0.07],
  relativeFocalLength: 1.9,
});
const SCENE = { level: 1, seed: 21, goal: 1, stepLimit: MAX_EXPERT_STEPS } as const;
const outputDirectory = join(packageRoot, "docs/images");

function saveImageStrip(
  name: string,
  frames: Uint8Array[],
  pixelFormat: string,
  { width, height }: typeof CLOSE_UP_CAMERA,
  filter: string,
) {
  const inputArguments = `-y -v error -f rawvideo -pix_fmt ${pixelFormat} -s ${width}x${height} -i -`;
  const outputArguments = `-vf ${filter},tile=${frames.length}x1:padding=4:color=white -frames:v 1 -q:v 85`;
  execFileSync(
    "ffmpeg",
    [...`${inputArguments} ${outputArguments}`.split(" "), join(outputDirectory, `${name}.webp`)],
    {
      input: Buffer.concat(frames),
    },
  );
}

mkdirSync(outputDirectory, { recursive: true });
for (const task of TASK_NAMES) {
  using episode = await openEpisode({ task, ...SCENE });
  const snapshots = [episode.world.copyGeomPoses()];
  while (!episode.outcome)
    episode.act(createActionChunk(episode.getExpertCommands()), () => snapshots.push(episode.world.copyGeomPoses()));
  const rasterizer = new Rasterizer(episode.world, CLOSE_UP_CAMERA);
  const frames = [0, 0.62, 1].map((fraction) =>
    rasterizer.renderFrame(snapshots[Math.round(fraction * (snapshots.length - 1))]!).slice(),
  );
  saveImageStrip(task, frames, "yuv420p", CLOSE_UP_CAMERA, "scale=420:-1:flags=lanczos");
}

const observations: Uint8Array[] = [];
for (const level of LEVELS) {
  using episode = await openEpisode({ task: "insert_peg", ...SCENE, level });
  observations.push(episode.observe().colour);
}
saveImageStrip("levels", observations, "rgb24", HEAD_CAMERA, "scale=384:-1:flags=neighbor");
