// Encodes H.264 in MP4. `@napi-rs/webcodecs` bundles x264 (GPL), so it is optional, with ffmpeg as the fallback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { getErrorMessage, HarnessFault, hasErrorCode, InputError } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { sleep } from "../../base/timers.ts";
import { findEncoder } from "../../toolchain/programs.ts";

export interface Video {
  width: number;
  height: number;
  framesPerSecond: number;
  /** I420. Successive frames may reuse one buffer. */
  frames: Iterable<Uint8Array>;
}

export type Encoder = "webcodecs" | "ffmpeg";

const BITS_PER_SECOND = 400_000;
/** Backpressure limit, since frames queued for the encoder thread are uncompressed. */
const MAX_QUEUED_FRAMES = 8;

const NO_ENCODER_MESSAGE = "clips need an H.264 encoder: install ffmpeg, or run `npm install @napi-rs/webcodecs`";

export async function requireEncoder(): Promise<void> {
  if (!(await findEncoder())) throw new InputError(NO_ENCODER_MESSAGE);
}

/** If `encoder` is undefined, uses `@napi-rs/webcodecs` when it loads, and ffmpeg otherwise. */
export async function encodeVideo(video: Video, encoder?: Encoder): Promise<Uint8Array> {
  if (encoder === "ffmpeg") return encodeWithFfmpeg(video);
  const webcodecs = await import("@napi-rs/webcodecs").catch((error) => {
    if (encoder) throw new InputError(`@napi-rs/webcodecs failed to load: ${getErrorMessage(error)}`);
  });
  return webcodecs ? encodeWithWebcodecs(video, webcodecs) : encodeWithFfmpeg(video);
}

async function encodeWithWebcodecs(video: Video, webcodecs: typeof import("@napi-rs/webcodecs")): Promise<Uint8Array> {
  const { width, height, framesPerSecond } = video;
  const track = { codec: "avc1.64001e", width, height, framerate: framesPerSecond };
  const muxer = new webcodecs.Mp4Muxer({ fastStart: true });
  let encoderError: unknown;
  const encoder = new webcodecs.VideoEncoder({
    output: (chunk, metadata) => muxer.addVideoChunk(chunk, metadata),
    error: (error) => {
      encoderError = error;
    },
  });
  try {
    muxer.addVideoTrack(track);
    encoder.configure({
      ...track,
      bitrate: BITS_PER_SECOND,
      latencyMode: "quality",
      hardwareAcceleration: "prefer-software",
    });
    const durationUs = 1e6 / framesPerSecond;
    let timestampUs = 0;
    for (const pixels of video.frames) {
      const frame = new webcodecs.VideoFrame(pixels, {
        format: "I420",
        codedWidth: width,
        codedHeight: height,
        timestamp: timestampUs,
        duration: durationUs,
      });
      encoder.encode(frame);
      frame.close();
      timestampUs += durationUs;
      while (encoder.encodeQueueSize > MAX_QUEUED_FRAMES && !encoderError) await sleep(1);
    }
    await encoder.flush();
    if (encoderError)
      throw new HarnessFault(`@napi-rs/webcodecs failed to encode the clip: ${getErrorMessage(encoderError)}`);
    return muxer.finalize();
  } finally {
    if (encoder.state !== "closed") encoder.close();
    muxer.close();
  }
}

async function encodeWithFfmpeg({ width, height, framesPerSecond, frames }: Video): Promise<Uint8Array> {
  // Browsers need the moov atom first (`+faststart`), which ffmpeg can write only to a seekable file.
  await using temporaryDirectory = await createTemporaryDirectory();
  const path = join(temporaryDirectory.path, "clip.mp4");
  const inputArguments = `-v error -f rawvideo -pix_fmt yuv420p -s ${width}x${height} -r ${framesPerSecond} -i -`;
  const outputArguments = `-c:v h264 -preset veryfast -threads 1 -b:v ${BITS_PER_SECOND} -movflags +faststart`;
  const ffmpeg = spawn("ffmpeg", [...`${inputArguments} ${outputArguments}`.split(" "), path], {
    stdio: ["pipe", "ignore", "pipe"],
  });
  await once(ffmpeg, "spawn").catch((error) => {
    if (!hasErrorCode(error, "ENOENT")) throw error;
    throw new InputError(NO_ENCODER_MESSAGE);
  });
  const frameCopies = Iterator.from(frames).map((frame) => frame.slice());
  const [stdinResult, stderrResult] = await Promise.allSettled([
    pipeline(frameCopies, ffmpeg.stdin),
    text(ffmpeg.stderr),
    once(ffmpeg, "close"),
  ]);
  if (ffmpeg.exitCode !== 0) {
    const reason = (stderrResult.status === "fulfilled" && stderrResult.value.trim()) || ffmpeg.signalCode;
    throw new HarnessFault(`ffmpeg failed to encode the clip: ${reason}`);
  }
  if (stdinResult.status === "rejected") throw stdinResult.reason;
  return readFile(path);
}
