import { type ReactNode, useEffect, useRef, useState } from "react";
import { formatFixed } from "../format.ts";

export interface Clip {
  role: string;
  title: ReactNode;
  caption: string;
  url: string | undefined;
}

const PAUSE_AT_END_MS = 1200;

/** Plays clips side by side on one timeline. A shorter clip stays on its last frame until the longest ends. */
export function ClipPlayer({ clips }: { clips: Clip[] }) {
  const container = useRef<HTMLDivElement>(null);
  const [isPlaying, setIsPlaying] = useState(() => !matchMedia("(prefers-reduced-motion: reduce)").matches);
  const [loadStates, setLoadStates] = useState<Record<string, "ready" | "error">>({});
  const [playback, setPlayback] = useState({ timeSeconds: 0, durationSeconds: 0 });
  const isReady = clips.every(({ role, url }) => !url || loadStates[role]);
  const hasEnded = playback.durationSeconds > 0 && playback.timeSeconds >= playback.durationSeconds;

  useEffect(() => {
    if (!isReady || !isPlaying) return;
    const videos = findVideos(container.current);
    if (hasEnded) {
      const restartTimer = setTimeout(() => setCurrentTime(videos, 0), PAUSE_AT_END_MS);
      return () => clearTimeout(restartTimer);
    }
    resumeVideos(videos);
    return () => {
      for (const video of videos) video.pause();
    };
  }, [isReady, isPlaying, hasEnded]);

  const updatePlayback = () => {
    const videos = findVideos(container.current);
    setPlayback({
      timeSeconds: Math.max(0, ...videos.map((video) => (video.ended ? video.duration : video.currentTime))),
      durationSeconds: Math.max(0, ...videos.map((video) => video.duration || 0)),
    });
  };
  const setLoadState = (role: string, state: "ready" | "error") => {
    setLoadStates((previousStates) => ({ ...previousStates, [role]: state }));
    updatePlayback();
  };

  return (
    <>
      <div className="clips" ref={container}>
        {clips.map(({ role, title, caption, url }) => (
          <figure key={role} className={role}>
            {url && loadStates[role] !== "error" ? (
              <video
                src={url}
                muted
                playsInline
                preload="auto"
                onLoadedMetadata={() => setLoadState(role, "ready")}
                onError={() => setLoadState(role, "error")}
                onTimeUpdate={updatePlayback}
              />
            ) : (
              <div className="no-clip">{url ? "This clip cannot be played" : "No clip"}</div>
            )}
            <figcaption>
              <b>{title}</b>
              <bdi className="note">{caption}</bdi>
            </figcaption>
          </figure>
        ))}
      </div>
      <div className="playback-controls">
        <button type="button" onClick={() => setIsPlaying(!isPlaying)}>
          {isPlaying ? "Pause" : "Play"}
        </button>
        <input
          type="range"
          aria-label="Time"
          max={playback.durationSeconds}
          step="any"
          value={playback.timeSeconds}
          onChange={({ target }) => {
            setIsPlaying(false);
            setCurrentTime(findVideos(container.current), target.valueAsNumber);
            updatePlayback();
          }}
        />
        <span className="note nowrap">
          {formatFixed(playback.timeSeconds, 1)} / {formatFixed(playback.durationSeconds, 1)} s
        </span>
      </div>
    </>
  );
}

function findVideos(container: HTMLElement | null): HTMLVideoElement[] {
  return [...(container?.querySelectorAll("video") ?? [])];
}

function setCurrentTime(videos: HTMLVideoElement[], timeSeconds: number): void {
  for (const video of videos) video.currentTime = Math.min(timeSeconds, video.duration || 0);
}

/** Skips ended clips, which `play()` would rewind. If autoplay is blocked, the first frame stays visible. */
function resumeVideos(videos: HTMLVideoElement[]): void {
  for (const video of videos) if (video.currentTime < video.duration) video.play().catch(() => {});
}
