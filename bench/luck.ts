// Measures the crown rules' false positive rate and power, and exits with 1 if a target is missed.
// Usage: node bench/luck.ts [DUEL_COUNT]
import { formatTable } from "../src/cli/output/print.ts";
import {
  createDocumentSampler,
  createSceneSampler,
  MARGINS,
  NOISE_DISTRIBUTIONS,
  simulateCrowns,
} from "../test/support/luck.ts";

type Result = { crownRate: number; lowerBound: number; upperBound: number; meanRoundCount: number };
type Target = { label: string; isMet: (results: Result[]) => boolean };

const FALSE_POSITIVE_TARGET: Target = {
  label: "at most 1%",
  isMet: (results) => results.every(({ upperBound }) => upperBound <= 0.01),
};
const POWER_TARGET: Target = {
  label: "at least 95% at margin 3",
  isMet: (results) => results[MARGINS.indexOf(3)]!.lowerBound >= 0.95,
};

const duelCount = Number(process.argv[2] ?? 10_000);
const rows: string[][] = [];
const formatPercent = (rate: number) => (100 * rate).toFixed(2);
const formatResult = ({ crownRate, lowerBound, upperBound, meanRoundCount }: Result) =>
  `${formatPercent(crownRate)} [${formatPercent(lowerBound)}, ${formatPercent(upperBound)}] ${meanRoundCount.toFixed(1)}`;

function measureScenario(name: string, options: { drawUnit: unknown; [option: string]: unknown }, target?: Target) {
  const results = simulateCrowns({ ...options, duelCount, seed: rows.length + 1 });
  const isMissed = target?.isMet(results) === false;
  if (isMissed) process.exitCode = 1;
  rows.push([name, ...results.map(formatResult), `${target?.label ?? ""}${isMissed ? ": MISSED" : ""}`]);
  console.error(`measured ${name}`);
}

for (const discordance of [0.005, 0.02, 0.1, 0.2, 0.3, 0.5]) {
  const name = `vector, discordance ${discordance}`;
  const drawUnit = createSceneSampler(discordance);
  measureScenario(`${name}, equal, rule = margin`, { drawUnit, rule: "margin" });
  measureScenario(`${name}, equal`, { drawUnit }, FALSE_POSITIVE_TARGET);
  if (discordance < 0.06) continue;
  const target = discordance === 0.2 ? POWER_TARGET : undefined;
  measureScenario(`${name}, +6`, { drawUnit: createSceneSampler(discordance, 0.06) }, target);
}
const smallArena = { unitsPerRound: 32 };
measureScenario("vector, 32 units, equal", { ...smallArena, drawUnit: createSceneSampler(0.5) }, FALSE_POSITIVE_TARGET);
measureScenario(
  "vector, 32 units, 69% against 23%",
  { ...smallArena, drawUnit: createSceneSampler(0.6, 0.46) },
  POWER_TARGET,
);

for (const poolSize of [10, 40, 160, 551]) {
  for (const [distribution, drawNoise] of Object.entries(NOISE_DISTRIBUTIONS))
    for (const scale of [0.005, 1]) {
      const name = `babylm, pool ${poolSize}, ${distribution}, scale ${100 * scale}, equal`;
      measureScenario(name, { poolSize, drawUnit: createDocumentSampler(drawNoise, scale) }, FALSE_POSITIVE_TARGET);
    }
  for (const [leadPoints, scalePoints] of [
    [6, 10],
    [100, 50],
  ] as const) {
    const drawUnit = createDocumentSampler(NOISE_DISTRIBUTIONS.normal, scalePoints / 100, leadPoints / 100);
    measureScenario(`babylm, pool ${poolSize}, normal, scale ${scalePoints}, +${leadPoints}`, { poolSize, drawUnit });
  }
}

console.log(`Percent crowned [one-sided 95% bounds] and mean rounds, over ${duelCount} seeded duels in each row`);
console.log(formatTable(["scenario", ...MARGINS.map((margin) => `margin ${margin}`), "target"], rows));
