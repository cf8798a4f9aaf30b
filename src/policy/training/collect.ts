import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { computeSha256 } from "../../base/hash.ts";
import { resolveModuleUrl } from "../../base/paths.ts";
import { BENCHMARK_VERSION, type Level, TASK_NAMES, type TaskName } from "../../tabletop/types.ts";
import { Random } from "../../tensor/random.ts";
import { openThreadPool } from "../../work/threads.ts";
import type { JobControl } from "../../work/work.ts";
import type { RolloutJob } from "./collect-thread.ts";
import type { RolloutResult } from "./rollouts.ts";
import { EPISODES_PER_GROUP, encodeShard } from "./shards.ts";
import { createOutputDirectory } from "./workspace.ts";

/** One demonstration group per task. */
const EPISODES_PER_SHARD = TASK_NAMES.length * EPISODES_PER_GROUP;

export interface CollectOptions extends JobControl {
  out: string;
  level: Level;
  seed: number;
  /** Collection stops at whichever of `episodes` and `seconds` is reached first. */
  episodes?: number | undefined;
  seconds?: number | undefined;
}

/** Writes expert episodes as shards. A file name encodes every input of the shard, so existing files are reused. */
export async function collectShards(
  options: CollectOptions,
): Promise<{ out: string; shards: number; episodes: number }> {
  const {
    out: outputDirectory,
    level,
    seed,
    episodes: maxEpisodeCount = Infinity,
    seconds: maxSeconds = Infinity,
    signal,
    onProgress,
  } = options;
  await createOutputDirectory(outputDirectory);
  const maxShardCount = Math.ceil(maxEpisodeCount / EPISODES_PER_SHARD);
  const deadlineMs = performance.now() + 1000 * maxSeconds;
  function* generateShardIndices() {
    for (let index = 0; index < maxShardCount && performance.now() < deadlineMs; index++) yield index;
  }
  await using pool = new CollectorPool();
  let shardCount = 0;
  const total = Number.isFinite(maxShardCount) ? { total: maxShardCount * EPISODES_PER_SHARD } : {};
  const reportProgress = () => onProgress({ stage: "collecting", done: shardCount * EPISODES_PER_SHARD, ...total });
  const writeShard = async (index: number) => {
    const name = `${BENCHMARK_VERSION}-level${level}-seed${seed}-${String(index).padStart(6, "0")}.safetensors`;
    const path = join(outputDirectory, name);
    const request = { tasks: TASK_NAMES, level, seed: deriveSeed("collect", seed, level, index) };
    if (!existsSync(path))
      await writeFileAtomic(path, (await pool.collectShard(request, { parallel: true, signal })).shard);
    shardCount++;
    reportProgress();
  };
  reportProgress();
  // Queues enough groups that no thread is idle while a shard's last group finishes.
  await pMap(generateShardIndices(), writeShard, {
    concurrency: 1 + Math.ceil((2 * availableParallelism()) / TASK_NAMES.length),
  });
  return { out: outputDirectory, shards: shardCount, episodes: shardCount * EPISODES_PER_SHARD };
}

/** Fully determines a shard's bytes. */
export interface ShardRequest extends Pick<RolloutJob, "weights"> {
  /** One demonstration group is collected per element. */
  tasks: readonly TaskName[];
  level: Level;
  seed: number;
}

export interface CollectedShard {
  shard: Uint8Array;
  /** Per group, the outcomes of the episodes controlled entirely by the learner. */
  successes: boolean[][];
}

/** One worker thread per core, started on demand. */
export class CollectorPool implements AsyncDisposable {
  readonly #workers = openThreadPool({
    url: resolveModuleUrl("./collect-thread", import.meta.url).href,
    options: {},
  });

  /** Runs `request` as one job or, if `parallel`, as one job per group. The shard is the same either way. */
  async collectShard(
    request: ShardRequest,
    { parallel, signal }: { parallel: boolean; signal: AbortSignal },
  ): Promise<CollectedShard> {
    const { tasks, level, weights } = request;
    const random = new Random(request.seed);
    const groupSpecs = tasks.map((task) => ({ task, level, seed: random.nextInt(2 ** 32) }));
    const jobs = (parallel ? groupSpecs.map((spec) => [spec]) : [groupSpecs]).map((groups) => {
      const input: RolloutJob = { groups, weights };
      return this.#workers.run({ input, needs: [], isExclusive: false }, { signal, onProgress() {} }) as Promise<
        RolloutResult[]
      >;
    });
    const results = (await Promise.all(jobs)).flat();
    const groups = results.map(({ group }) => group);
    return { shard: encodeShard(groups, { level: `${level}` }), successes: results.map(({ successes }) => successes) };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#workers[Symbol.asyncDispose]();
  }
}

/** Hashes `parts`, such as a run's seed and a shard index, to a 32-bit seed. */
export function deriveSeed(...parts: (string | number)[]): number {
  return Number.parseInt(computeSha256(parts.join("|")).slice(0, 8), 16);
}
