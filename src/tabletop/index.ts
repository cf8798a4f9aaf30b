export { createActionChunk } from "./episode/actions.ts";
export {
  createTrialIfSolvable,
  dealUnit,
  drawGoal,
  recordDemonstration,
  type SolvedUnit,
  type UnitCandidates,
} from "./episode/deal.ts";
export { decodeDemonstration, encodeDemonstration } from "./episode/demonstration.ts";
export { getGoals, openEpisode } from "./episode/episode.ts";
export { type EpisodeResult, playExpert, playPolicy, replayPolicy, stillPolicy } from "./episode/play.ts";
export { canReplayHere, checkTraceActions, replayTrace } from "./episode/replay.ts";
export { decodeTrace } from "./episode/trace.ts";
export { renderClip } from "./render/clip.ts";
export { HEAD_CAMERA } from "./render/observer.ts";
export * from "./types.ts";
