import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createToyArena } from "./toy-arena.ts";

export const TEN_ENTRY_RULES = { toy: { units: 10 } };
export const EXPECTED_STATUSES = [
  "refused",
  "crowned",
  "duelled",
  "duplicate",
  "missing",
  "crowned",
  "void",
  "refused",
  "duelled",
  "crowned",
];

/** Submits ten entries that end with `EXPECTED_STATUSES`. */
export async function submitTenEntries(directory) {
  await using arena = createToyArena(directory, TEN_ENTRY_RULES);
  const entries = [
    { skill: 1, forfeits: "it never started" },
    { skill: 0.3 },
    { skill: 0.3, salt: 1 },
    { comment: "mine", skill: 0.3 },
    { skill: 0.9 },
    { skill: 0.5, voidsBelow: 0.1 },
    { skill: 1, voidsBelow: 0.5 },
    { refuse: "it is malformed" },
    { skill: 1, forfeits: "it crashed" },
    { skill: 0.8 },
  ];
  for (const [index, entry] of entries.entries()) await arena.submit(`miner${index}`, entry);
  await arena.hub.remove("miner4/entry");
}

/**
 * Drains the queue, and returns the king, statuses, weights and published files. The fake clock makes them repeatable.
 */
export async function finishSeason(directory) {
  await using arena = createToyArena(directory, TEN_ENTRY_RULES);
  await arena.drain();
  const files = readdirSync(arena.store, { recursive: true, withFileTypes: true }).filter(
    (file) => file.isFile() && file.name !== "running.json" && !file.name.endsWith(".tmp"),
  );
  const paths = files.map((file) => join(file.parentPath, file.name));
  const records = Object.fromEntries(paths.map((path) => [path.slice(arena.store.length), readFileSync(path, "utf8")]));
  return { king: arena.getKingRepo(), statuses: arena.getStatuses(), weights: await arena.getWeights(), records };
}
