// Times the first page load and a default `verify` on 10,000 events. Usage: node bench/dashboard.ts [TEMP_PARENT]

import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { sumBy } from "../src/base/sum.ts";
import { formatTable } from "../src/cli/output/print.ts";
import { getCompetition } from "../src/competitions/registry.ts";
import { serveDashboard } from "../src/dashboard/server.ts";
import { verify } from "../src/verify/verify.ts";
import { DESKTOP_VIEWPORT, launchChromium, waitUntilRendered } from "../test/dashboard/browser.ts";
import { createContender, createRulebook, createSeason, publishSeason, writeHistory } from "../test/records/season.ts";

const EVENT_COUNT = 10_000;
const QUEUE_LENGTH = 1000;
const LOAD_COUNT = 5;

// The first page fetches no event file, so small events substitute for full duels. The index size is the same.
const rulebook = createRulebook({ settings: { tasks: ["place_block"], runs_per_task: 4 } });
const steps = Array.from({ length: EVENT_COUNT }, (_, index) => (index % 97 === 50 ? "vacate" : ((index * 7) % 5) / 4));
const season = createSeason({ steps, rulebook, files: false });
const entries = season.entries.map((entry) => ({ ...entry, report: null }));
await using temporaryDirectory = await createTemporaryDirectory(process.argv[2]);
writeHistory(temporaryDirectory.path, season.events);
const { writer } = await publishSeason(temporaryDirectory.path, { ...season, entries });
await writer.publishQueue({
  entries: Array.from({ length: QUEUE_LENGTH }, (_, index) => createContender(`waiting/${index}`, index)),
});

await using dashboard = await serveDashboard({ records: temporaryDirectory.path, port: 0 });
await dashboard.ready;
await using browser = await launchChromium();

/** Loads `route` with an empty cache. Times are measured in the page, from navigation start. */
async function measurePageLoad(route: string) {
  await using page = await browser.newPage({ viewport: DESKTOP_VIEWPORT });
  await page.goto(`${dashboard.url}#${route}`, { waitUntil: "commit" });
  const kingVisibleMs = await page.waitForFunction(
    () => /\d/.test(document.querySelector(".score b")?.textContent ?? "") && performance.now(),
  );
  await page.waitForSelector(".chart svg");
  await waitUntilRendered(page);
  const [renderedMs, resources] = await page.evaluate(() => [
    performance.now(),
    performance.getEntriesByType("resource").map((resource) => resource.toJSON()),
  ]);
  const sumKilobytes = (subset: PerformanceResourceTiming[]) => sumBy(subset, (file) => file.encodedBodySize) / 1000;
  return [
    await kingVisibleMs.jsonValue(),
    renderedMs,
    sumKilobytes(resources.filter(({ name }) => name.endsWith(".js"))),
    sumKilobytes(resources),
  ];
}

const rows = [];
for (const route of ["/", "/vector"]) {
  const samples: number[][] = [];
  for (let index = 0; index < LOAD_COUNT; index++) samples.push(await measurePageLoad(route));
  const computeMedian = (columnIndex: number) =>
    samples.map((sample) => sample[columnIndex]).sort((a, b) => a - b)[LOAD_COUNT >> 1];
  rows.push([route, ...[0, 1, 2, 3].map((columnIndex) => computeMedian(columnIndex).toFixed(0))]);
}
const header = ["page", "king visible, ms", "fully rendered, ms", "script, KB", "all files, KB"];
console.log(formatTable(header, [...rows, ["target", 1000, "", 300, ""]]));

const startedMs = performance.now();
const { status } = await verify({ store: temporaryDirectory.path, getCompetition });
console.log(
  `${status}: ${EVENT_COUNT} events and ${entries.length} entries in ${((performance.now() - startedMs) / 1000).toFixed(1)} s`,
);
