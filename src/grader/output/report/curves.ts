import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";

export interface Curve {
  name: string;
  points: { seconds: number; bpb: number }[];
}

export const LOSS_FILE = "loss.jsonl";

const MAX_LOSS_FILE_BYTES = 16 << 20;
const MAX_CURVES = 8;
const MAX_POINTS = 400;

/**
 * Reads the entry's `loss.jsonl`. Each line has `seconds`, keys ending in `_bpb` and an optional `series`. The file is
 * untrusted, so invalid lines and values are skipped.
 */
export async function readCurves(trainedDirectory: string): Promise<Curve[]> {
  // A symlink could point to the operator's files, and opening a FIFO would block.
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  await using file = await open(join(trainedDirectory, LOSS_FILE), flags).catch(() => undefined);
  const stats = await file?.stat();
  if (!file || !stats?.isFile() || stats.size > MAX_LOSS_FILE_BYTES) return [];

  const curves = new Map<string, Curve["points"]>();
  for (const line of (await file.readFile("utf8")).split("\n")) {
    const { seconds, series, ...values } = parseLossLine(line);
    if (!isPlottable(seconds)) continue;
    for (const [key, bpb] of Object.entries(values)) {
      if (!key.endsWith("_bpb") || !isPlottable(bpb)) continue;
      const name = `${typeof series === "string" ? `${series}: ` : ""}${key.slice(0, -"_bpb".length)}`.slice(0, 60);
      if (!curves.has(name) && curves.size < MAX_CURVES) curves.set(name, []);
      curves.get(name)?.push({ seconds, bpb });
    }
  }
  return [...curves].map(([name, points]) => {
    const stride = Math.ceil(points.length / MAX_POINTS);
    return { name, points: points.filter((_, index) => index % stride === 0 || index === points.length - 1) };
  });
}

function isPlottable(value: unknown): value is number {
  return typeof value === "number" && value >= 0 && value < 1e9;
}

function parseLossLine(line: string): Record<string, unknown> {
  try {
    return line.includes("_bpb") ? Object(JSON.parse(line)) : {};
  } catch {
    return {};
  }
}
