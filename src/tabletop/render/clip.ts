import { InputError } from "../../base/faults.ts";
import { openEpisode } from "../episode/episode.ts";
import { findReplayMismatch } from "../episode/replay.ts";
import { decodeTrace } from "../episode/trace.ts";
import { PHYSICS_STEP_SECONDS } from "../simulation/arm.ts";
import { createLookAtCamera } from "./camera.ts";
import { Rasterizer } from "./rasterizer.ts";
import { type Encoder, encodeVideo } from "./video-encoder.ts";

export const CLIP_CAMERA = createLookAtCamera({
  width: 480,
  height: 360,
  eye: [0.32, 1.2, 0.86],
  target: [0.02, -0.07, 0.2],
  relativeFocalLength: 1.36,
});
const FRAMES_PER_SECOND = 20;
const PHYSICS_STEPS_PER_FRAME = Math.round(1 / FRAMES_PER_SECOND / PHYSICS_STEP_SECONDS);
/** The first and last frames are repeated, so that a viewer can see the initial and final states. */
const LEAD_IN_FRAME_COUNT = 6;
const LEAD_OUT_FRAME_COUNT = 12;

/** Renders a trace as a real-time MP4. Encoder output is not reproducible, so only the trace is evidence. */
export async function renderClip(traceBytes: Uint8Array, { encoder }: { encoder?: Encoder } = {}): Promise<Uint8Array> {
  const trace = decodeTrace(traceBytes);
  using episode = await openEpisode(trace.trial);
  const { world } = episode;
  const rasterizer = new Rasterizer(world, CLIP_CAMERA);
  const initialPoses = world.copyGeomPoses();
  const snapshots = Array.from({ length: LEAD_IN_FRAME_COUNT }, () => initialPoses);
  let physicsStepCount = 0;
  const mismatch = findReplayMismatch(episode, trace, {
    afterPhysicsStep() {
      if (++physicsStepCount % PHYSICS_STEPS_PER_FRAME === 0) snapshots.push(world.copyGeomPoses());
    },
  });
  if (mismatch) throw new InputError(`cannot render a clip of a trace that does not replay: ${mismatch}`);
  snapshots.push(...Array.from({ length: LEAD_OUT_FRAME_COUNT }, () => snapshots.at(-1)!));
  const frames = snapshots.values().map((snapshot) => rasterizer.renderFrame(snapshot));
  return encodeVideo(
    { width: CLIP_CAMERA.width, height: CLIP_CAMERA.height, framesPerSecond: FRAMES_PER_SECOND, frames },
    encoder,
  );
}
