// A minimal competition: an entry declares `skill`, and solves each unit whose `roll` is less than it.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { EntrantFault } from "../../src/base/faults.ts";
import { computeFileSha256, computeSha256 } from "../../src/base/hash.ts";
import { createDrawStream } from "../../src/ladder/draws.ts";

const keys = { units: z.int().default(20), edition: z.int().default(1) };

export const toyRules = {
  name: "toy",
  settings: z.strictObject(keys),
  deal(seed, { units: unitCount }) {
    const draw = createDrawStream("toy", seed, String(seed.round));
    // Stratified sampling of [0, 1), so that the score depends on `skill` and not on the seed.
    return Array.from({ length: unitCount }, (_, index) => ({
      unit_id: `unit-${seed.round * unitCount + index}`,
      task: "all",
      roll: (index + (1 + draw(98)) / 100) / unitCount,
    }));
  },
  matches: (dealtUnit, unit) => dealtUnit.roll === unit.roll,
  failed: (_unit, error) => ({ success: false, trace: null, error }),
  merit: (_unit, outcome) => Number(outcome.success),
  weights: (units) => units.map(() => 1),
};

/**
 * `skill.json` contains `skill`, and optionally `voidsBelow`, `voidsFrom`, `forfeits`, `refuse`, `salt` and `comment`
 * (excluded from the fingerprint).
 */
export const toy = {
  rules: toyRules,
  batch: 5,
  benchmark: async () => ({ name: "toy" }),
  screen: (listing) => (listing.some(({ path }) => path === "skill.json") ? undefined : { refused: "no skill.json" }),
  digest: (directory) => computeFileSha256(join(directory, "skill.json")),
  basis: ({ edition }) => edition,
  async admit(directory, { blobs }) {
    const { comment: _, ...entry } = JSON.parse(await readFile(join(directory, "skill.json"), "utf8"));
    if (entry.refuse) throw new EntrantFault(entry.refuse);
    return {
      artifact: await blobs.putTree(directory, ["skill.json"]),
      fingerprint: computeSha256(JSON.stringify(entry)),
      report: entry,
    };
  },
  async play(artifact, units, { blobs }) {
    const [file] = await blobs.list(artifact);
    const { skill, voidsBelow = 0, voidsFrom = 1, forfeits } = JSON.parse((await blobs.read(file.sha256)).toString());
    if (forfeits) return { forfeit: forfeits };
    const trace = await blobs.put(Buffer.from(`played with ${skill}`));
    return units.map(({ roll }) =>
      roll < voidsBelow || roll >= voidsFrom
        ? { void: "the simulator crashed" }
        : { success: roll < skill, trace, error: null },
    );
  },
  needs: () => [],
  offers: async () => [],
};

export const toyPlugin = {
  rules: toyRules,
  keys,
  entryFiles: ["skill.json"],
  settings: async (table) => table,
  setUp: async () => {},
  load: async () => toy,
};
