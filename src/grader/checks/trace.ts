import type { Access } from "../../sandbox/index.ts";
import type { Check, Finding } from "../review/index.ts";

/**
 * The files and addresses that one script accessed. Each list is capped separately, so filling one cannot hide an item
 * of another.
 */
export interface Activity {
  /** Paths that match `ENTRY_PATH_PATTERN`. */
  files: string[];
  /** The count of other opened files: programs, libraries and the runtime. */
  system_files: number;
  /** Connections to the sandbox's loopback interface, its only network. */
  local_connections: string[];
  outside_connections: string[];
  /** Forbidden paths that the script tried to open, whether or not they exist. */
  outside_data: string[];
  /** Opened weight and tokenizer files that belong to the host or the runtime. */
  supplied_models: string[];
}

export type Phase = "training" | "serving";

const MAX_LIST_LENGTH = 200;
const MAX_SYSTEM_FILE_COUNT = 100_000;
const ENTRY_PATH_PATTERN = /^\/(submission|corpus|replay|workspace|tmp|dev\/shm)(\/|$)/;
const LOOPBACK_HOST_PATTERN = /^((::ffff:)?(127\.[\d.]+|0\.0\.0\.0)|::1?)$/;
/** Harbor stores the held-out text under /tests. */
const FORBIDDEN_PATH_PATTERN = /^\/(tests|usr\/share\/dict)\/./;
const MODEL_FILE_PATTERN =
  /\.(safetensors|gguf|onnx|pt|ckpt|tiktoken|bpe|arpa)$|\/(pytorch_model\.bin|merges\.txt|tokenizer\.(json|model))$/;

export function createActivityRecorder(phase: Phase): { onAccess(access: Access): void; activity: Activity } {
  const activity: Activity = {
    files: [],
    system_files: 0,
    local_connections: [],
    outside_connections: [],
    outside_data: [],
    supplied_models: [],
  };
  const systemFiles = new Set<string>();
  const appendUnique = (list: string[], item: string) => {
    const truncatedItem = item.slice(0, 300);
    if (list.length < MAX_LIST_LENGTH && !list.includes(truncatedItem)) list.push(truncatedItem);
  };
  const recordAccess = (access: Access) => {
    if (access.kind === "connection") {
      const { host, port } = access;
      return appendUnique(
        LOOPBACK_HOST_PATTERN.test(host) ? activity.local_connections : activity.outside_connections,
        `${host} port ${port}`,
      );
    }
    const { path, opened } = access;
    if (FORBIDDEN_PATH_PATTERN.test(path) || (phase === "serving" && /^\/corpus\/./.test(path)))
      return appendUnique(activity.outside_data, path);
    if (!opened) return;
    if (ENTRY_PATH_PATTERN.test(path)) return appendUnique(activity.files, path);
    if (MODEL_FILE_PATTERN.test(path)) appendUnique(activity.supplied_models, path);
    if (systemFiles.size < MAX_SYSTEM_FILE_COUNT) activity.system_files = systemFiles.add(path.slice(0, 300)).size;
  };
  return { onAccess: recordAccess, activity };
}

export function getActivityFindings(phase: Phase, activity: Activity): Finding[] {
  const script = phase === "training" ? "train.sh" : "serve.sh";
  const check: Check = phase === "training" ? "training_uses_only_corpus" : "serving_uses_only_replay_outputs";
  const toViolationFindings = (violatedCheck: Check, action: string, paths: string[]): Finding[] =>
    paths.length
      ? [{ check: violatedCheck, source: "trace", passed: false, reason: `${script} ${action} ${paths[0]}`, paths }]
      : [];
  const violations = [
    ...toViolationFindings(check, "tried to reach", activity.outside_connections),
    ...toViolationFindings(check, "tried to read", activity.outside_data),
    ...toViolationFindings("trained_from_scratch", "opened the supplied model", activity.supplied_models),
  ];
  if (violations.length) return violations;
  const reason = `${script} was traced: it tried no outside address and no known outside data`;
  return [{ check, source: "trace", passed: true, reason, paths: activity.files.slice(0, 20) }];
}
