import { mkdtempDisposableSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { serveStatic } from "@hono/node-server/serve-static";
import { Hono } from "hono";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { listFilesRecursively } from "../../src/base/files/directories.ts";
import { startListening } from "../../src/base/listen.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { exportDashboard } from "../../src/dashboard/export.ts";
import { serveDashboard } from "../../src/dashboard/server.ts";
import { readStore } from "../../src/records/reader.ts";
import { formatTimestamp } from "../../src/records/schemas.ts";
import { verify } from "../../src/verify/verify.ts";
import { createContender, createRulebook, createSeason, publishSeason, writeHistory } from "../records/season.ts";
import { createTestDirectory } from "../support/index.ts";
import { DESKTOP_VIEWPORT, findChromium, launchChromium, PHONE_VIEWPORT, waitUntilRendered } from "./browser.ts";
import { HELD_OUT_TEXTS, MARKUP, playRealSeason } from "./real-season.ts";
import { CHALLENGER_REASON, KING_REASON, PAID_HOTKEY, writeSealedStore } from "./sealed-store.ts";

let browser;

/** `onTestFinished` hooks run in reverse order, so a page opened later stops polling before the server closes. */
async function startDashboard(records) {
  const dashboard = await serveDashboard({ records, port: 0 });
  onTestFinished(() => dashboard[Symbol.asyncDispose]());
  return dashboard;
}

/** Opens a page that fails the test on an uncaught error, a CSP violation or a request to another host. */
async function openPage(url, route, options = {}) {
  const page = await browser.newPage({ viewport: DESKTOP_VIEWPORT, ...options });
  page.setDefaultTimeout(120_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (line) => line.type() === "error" && !line.text().includes("404") && errors.push(line.text()));
  page.on("request", (request) => request.url().includes(new URL(url).host) || errors.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(errors).toEqual([]);
  });
  await page.goto(`${url}#${route}`);
  await waitUntilRendered(page);
  return page;
}

const waitForText = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

async function visitRoute(page, route, text) {
  await page.evaluate((hash) => location.assign(`#${hash}`), route);
  await waitForText(page, text);
  await waitUntilRendered(page);
}

async function downloadCsv(page, table) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByLabel(`${table} as CSV`).click()]);
  return readFileSync(await download.path(), "utf8");
}

// A missing browser fails in CI instead of skipping.
describe.skipIf(!findChromium() && !process.env.CI)("in Chromium (on the PATH, or TILTYARD_CHROMIUM)", () => {
  beforeAll(async () => {
    browser = await launchChromium();
    return () => browser.close();
  });

  describe("a real season", () => {
    const arenaDirectory = mkdtempDisposableSync(join(tmpdir(), "tiltyard-test-"));
    const arena = arenaDirectory.path;
    const eventIds = {};
    let dashboard;

    beforeAll(async () => {
      dashboard = await serveDashboard({ records: arena, port: 0 });
      await playRealSeason(arena);
      for (const competition of ["babylm", "vector"]) {
        const { lines } = await readStore(join(arena, "records", competition)).index(0);
        eventIds[competition] = lines.map((line) => JSON.parse(line).event_id);
      }
    }, 600_000);
    afterAll(async () => {
      await dashboard?.[Symbol.asyncDispose]();
      arenaDirectory.remove();
    });

    test("passes every verify check and contains no held-out text", async () => {
      const { ok, stores } = await verify({ store: arena, getCompetition, replay: true, weights: true, chain: arena });
      expect({ ok, problems: stores.map(({ problem }) => problem) }).toEqual({ ok: true, problems: [null, null] });
      expect(stores[1].checked).toContain("the recorded actions against each entry's weights");
      const records = join(arena, "records");
      const publishedText = (await listFilesRecursively(records))
        .map((path) => readFileSync(join(records, path), "latin1"))
        .join();
      for (const text of HELD_OUT_TEXTS) expect(publishedText).not.toContain(text.match(/[a-z ]{30}/g).at(-1));
    });

    test.each([
      ["desktop", DESKTOP_VIEWPORT, "light"],
      ["phone", PHONE_VIEWPORT, "dark"],
    ])("every view has a URL and fits the %s viewport", async (name, viewport, colorScheme) => {
      const [{ hotkey }] = JSON.parse(readFileSync(join(arena, "records/babylm/entries/page-0000.json"))).entries.slice(
        -1,
      );
      const views = [
        ["/", "Burned 40%"],
        ["/babylm", "8.000"],
        ["/babylm/live", "Nothing is running"],
        ["/babylm/history", "fell short"],
        ["/babylm/entries", "3 commitments"],
        ["/babylm/rules", "3.0 points over the king"],
        ["/babylm/entry/1", "Positions checked against /dist"],
        ["/babylm/entry/3", MARKUP],
        [`/babylm/event/${eventIds.babylm[1]}`, "ada/uniform keeps the crown"],
        [`/entrant/${hotkey}`, "exit status 3"],
        ["/entrant", "Find an entrant"],
        ["/vector", "Score over time"],
        ["/vector/entry/2", "Its challenge, by task"],
        [`/vector/event/${eventIds.vector[0]}`, "di/random becomes king at genesis"],
        [`/vector/event/${eventIds.vector[1]}`, "needed to lead by 3.0"],
        [`/vector/event/${eventIds.vector[1]}/2`, "Demonstration"],
        ["/vector/event/..%2f..%2fhead", "no such event"],
        ["/vector/entry/9", "no such entry"],
        ["/nowhere", "no such page"],
      ];
      const page = await openPage(dashboard.url, "/", { viewport, colorScheme });
      for (const [index, [route, text]] of views.entries()) {
        await visitRoute(page, route, text);
        expect(await page.evaluate(() => document.documentElement.scrollWidth), route).toBe(viewport.width);
        const screenshotDirectory = process.env.TILTYARD_SCREENSHOTS;
        if (screenshotDirectory)
          await page.screenshot({ path: join(screenshotDirectory, `${name}-${index}.png`), fullPage: true });
      }
    });

    test("keyboard navigation opens a unit, and its three clips play concurrently", async () => {
      const page = await openPage(dashboard.url, `/vector/event/${eventIds.vector[1]}`);
      const getFocusedLabel = () => page.evaluate(() => document.activeElement.getAttribute("aria-label"));
      await page.getByLabel("Every scene as CSV").focus();
      for (const key of ["Tab", "ArrowDown", "Enter"]) await page.keyboard.press(key);
      await page.waitForFunction(
        () => [...document.querySelectorAll("video")].filter((video) => video.currentTime > 0).length === 3,
      );
      expect(page.url()).toMatch(/\/2$/);
      await page.keyboard.press("ArrowLeft");
      await waitForText(page, "Scene 1 of 2");
      await page.keyboard.press("Escape");
      await page.waitForURL(new RegExp(`${eventIds.vector[1]}$`));
      expect(await getFocusedLabel()).toMatch(/^place_block-00/);
    });

    test("the export works from a subdirectory of a static host", async () => {
      const siteDirectory = createTestDirectory();
      await exportDashboard({ records: arena, out: join(siteDirectory, "some/path") });
      const host = new Hono().use(serveStatic({ root: siteDirectory }));
      await using server = await startListening(
        createServer(getRequestListener(host.fetch, { overrideGlobalObjects: false })),
        "127.0.0.1",
        0,
      );
      const page = await openPage(`${server.url}/some/path/`, "/");
      await page.getByRole("link", { name: "di/random" }).first().click();
      await waitForText(page, "di/random becomes king at genesis");
      expect((await verify({ store: `${server.url}/some/path`, getCompetition })).ok).toBe(true);
    });
  });

  describe("a store with sealed events", () => {
    async function openSealedStore(route, options) {
      const arena = createTestDirectory();
      const store = await writeSealedStore(arena, options);
      const dashboard = await startDashboard(arena);
      const [genesis, clearDuel, sealedDuel] = store.events.map(({ event_id }) => `/babylm/event/${event_id}`);
      return { ...store, genesis, clearDuel, sealedDuel, page: await openPage(dashboard.url, route) };
    }

    test("shows the summary instead of placeholder outcomes, in the page and in CSV", async () => {
      const { page, genesis, clearDuel, sealedDuel, publishManifest } = await openSealedStore("/babylm/live");
      await waitForText(page, "progress on the private pool is not published");
      expect(await page.locator("main").innerText()).not.toMatch(/NaN|0 of 0/);
      for (const [route, text] of [
        [genesis, "becomes king at genesis"],
        ["/babylm/entry/3", "Its challenge"],
        [`${sealedDuel}/1`, "The lead is unconfirmed"],
      ]) {
        await visitRoute(page, route, text);
        await waitForText(page, "encrypted until the pool is retired");
        expect(await page.locator(".unit, .dumbbell, dialog").count(), route).toBe(0);
        expect(await page.locator("main").innerText(), route).not.toMatch(/NaN|undefined|Tied/);
      }
      await waitForText(page, "7 · 3 · 0");
      if (process.env.TILTYARD_SCREENSHOTS)
        await page.screenshot({ path: join(process.env.TILTYARD_SCREENSHOTS, "sealed.png"), fullPage: true });
      const [, kingRow, challengerRow] = (await downloadCsv(page, "Summary")).split("\r\n");
      expect(kingRow).toContain(`,3,0,10,0,"${KING_REASON}","encrypted"`);
      expect(challengerRow).toContain(`,7,0,10,0,"${CHALLENGER_REASON}","encrypted"`);

      await visitRoute(page, `${clearDuel}/1`, "Document 1 of 10");
      expect(await page.locator(".units .unit").count()).toBe(10);
      expect(await page.getByText("encrypted").count()).toBe(0);

      await publishManifest({ isRetired: true });
      await visitRoute(page, sealedDuel, "Summary");
      await page.reload();
      expect(await page.getByRole("link", { name: "its published key" }).getAttribute("href")).toMatch(
        /^records\/babylm\/pools\/[0-9a-f]{64}\.json$/,
      );
    });

    test("labels every provisional score with its reason, and shows held entries and paid hotkeys", async () => {
      const { page, sealedDuel } = await openSealedStore("/");
      const waitForReason = (label, reason) =>
        page
          .getByRole("region", { name: label, exact: true })
          .getByText(new RegExp(`Provisional:? ${reason}`))
          .first()
          .waitFor();
      await waitForReason("The king", KING_REASON);
      await waitForReason("Champions", KING_REASON);
      await waitForText(page, "The chart includes provisional scores");
      await page.getByRole("table", { name: "Champions" }).getByTitle(PAID_HOTKEY).waitFor();
      expect(await downloadCsv(page, "Champions")).toContain(`,"${PAID_HOTKEY}","${KING_REASON}"`);
      await visitRoute(page, `/entrant/${PAID_HOTKEY}`, "This hotkey earns 30%");

      await visitRoute(page, "/babylm/history", "fell short");
      await waitForReason("Events", CHALLENGER_REASON);
      const [, , clearRow, sealedRow] = (await downloadCsv(page, "Events")).split("\r\n");
      expect(clearRow).toContain(`,,"${KING_REASON}"`);
      expect(sealedRow).toContain(`,"${CHALLENGER_REASON}","${KING_REASON}"`);
      await visitRoute(page, sealedDuel, "Verdict");
      await waitForReason("King", KING_REASON);
      await waitForReason("Challenger", CHALLENGER_REASON);

      const getReviewStage = () => page.locator(".stages li", { hasText: "Review" });
      await visitRoute(page, "/babylm/entry/3", `Provisional: ${CHALLENGER_REASON}`);
      // Entry 2 has the format of 0.1.0: no `provisional` field, and a passed review stage.
      await visitRoute(page, "/babylm/entry/2", "Provisional: no reviewer has judged the code");
      expect(await getReviewStage().getAttribute("class")).toBe("warning");
      expect(await getReviewStage().innerText()).toContain("not run");
      await visitRoute(page, "/babylm/entry/4", "It waits for the operator to approve or reject it");
      await waitForText(page, "the control replay was inconclusive");
      await visitRoute(page, "/babylm/entry/5", "Reviewed by some-model");
      expect(await getReviewStage().getAttribute("class")).toBe("ok");
      expect(await page.getByText("Provisional").count()).toBe(0);
    });

    test("describes the formula in force on the rules page", async () => {
      const { page, publishManifest } = await openSealedStore("/babylm/rules");
      await waitForText(page, /formula 2.*under 1% of duels/);
      await waitForText(page, "could still be chance");
      await publishManifest({ hasFormula: false });
      await page.reload();
      await waitForText(page, /formula 1.*the margin alone decides/);
    });

    test("reads the reason from the event if the store has no entries", async () => {
      const { page } = await openSealedStore("/", { hasEntries: false });
      await waitForText(page, `Provisional: ${KING_REASON}`);
    });
  });

  test("a page opened before the store exists updates by polling", async () => {
    const arena = createTestDirectory();
    const dashboard = await startDashboard(arena);
    const page = await openPage(dashboard.url, "/");
    await waitForText(page, "Nothing is published yet");
    const { writer } = await publishSeason(arena, createSeason({ steps: [] }));
    await waitForText(page, "There is no king");
    await visitRoute(page, "/vector", "Nobody is waiting");

    const formatPastTimestamp = (seconds) => formatTimestamp(new Date(Date.now() - 1000 * seconds));
    const duel = {
      event_id: null,
      kind: "duel",
      king: createContender("old/king"),
      challenger: createContender("new/one"),
      side: "king",
    };
    const running = {
      ...duel,
      phase: "evaluating",
      current: null,
      message: null,
      outcome: null,
      started_at: formatPastTimestamp(1300),
    };
    for (const [king, updated_at] of [
      [0, formatPastTimestamp(1200)],
      [80, formatPastTimestamp(0)],
    ]) {
      await writer.publishRunning({
        ...running,
        updated_at,
        progress: { units: 160, demonstrations: 160, king, challenger: 0 },
      });
    }
    await waitForText(page, "80 of 160 scenes");
    await page.setViewportSize(PHONE_VIEWPORT);
    if (process.env.TILTYARD_SCREENSHOTS)
      await page.screenshot({ path: join(process.env.TILTYARD_SCREENSHOTS, "live.png") });
    // 80 of 320 episodes took 20 minutes.
    await waitForText(page, /about (1 h|5\d min) left/);

    await publishSeason(arena, createSeason({ steps: [0.25, 0.75], files: false }));
    await page.getByLabel("The king", { exact: true }).getByText("team-2/policy").waitFor();
    await page.getByLabel("The king", { exact: true }).getByText("75.0").waitFor();
  });

  test("names, reasons and notes are escaped in the page and in CSV", async () => {
    const arena = createTestDirectory();
    const season = createSeason({
      steps: [0.5, 0.25, "vacate"],
      rulebook: createRulebook({ rule: "margin" }),
      files: false,
    });
    Object.assign(season.events[1].challenger, { repo: MARKUP, forfeit: MARKUP, provisional: MARKUP });
    Object.assign(season.events[1].units[0], { challenger_error: MARKUP, task: MARKUP });
    Object.assign(season.events[2], { notes: [MARKUP] });
    Object.assign(season.entries[1], {
      repo: MARKUP,
      reason: MARKUP,
      provisional: MARKUP,
      report: { stages: [{ name: "control", seconds: 1, passed: null }], notes: [MARKUP], log: MARKUP },
    });
    const { writer } = await publishSeason(arena, season);
    await writer.publishQueue({ entries: [season.entries[1]], paused: MARKUP });
    const dashboard = await startDashboard(arena);
    const page = await openPage(dashboard.url, "/");
    const [, duel, vacate] = season.events.map(({ event_id }) => `/vector/event/${event_id}`);
    for (const [route, heading, table] of [
      ["/vector", "Score over time", "Queue"],
      ["/vector/history", "Events", "Events"],
      ["/vector/entries", "2 commitments", "Entries"],
      ["/vector/entry/2", "inconclusive"],
      [vacate, "is removed as king"],
      [duel, "Verdict", "Every scene"],
      [`${duel}/1`, "Scene 1 of 8"],
    ]) {
      await visitRoute(page, route, heading);
      await waitForText(page, MARKUP);
      expect(await page.locator("main img, main script").count()).toBe(0);
      if (table) expect(await downloadCsv(page, table)).toContain(`,"'${MARKUP.replaceAll('"', '""')}"`);
    }
  });

  test("a long history fetches only the last index file and under 300 KB of script, and exports every row", async () => {
    const arena = createTestDirectory();
    const rulebook = createRulebook({ settings: { tasks: ["place_block"], runs_per_task: 1 } });
    const season = createSeason({ steps: Array(1600).fill(0), rulebook, files: false });
    writeHistory(arena, season.events);
    await publishSeason(arena, { ...season, entries: season.entries.slice(0, 1) });
    const dashboard = await startDashboard(arena);
    const page = await openPage(dashboard.url, "/vector");
    const resources = await page.evaluate(() =>
      performance.getEntriesByType("resource").map((resource) => resource.toJSON()),
    );
    const scriptSizes = resources
      .filter(({ name }) => name.endsWith(".js"))
      .map((resource) => resource.encodedBodySize);
    expect(scriptSizes).toHaveLength(2);
    expect(scriptSizes[0] + scriptSizes[1]).toBeLessThan(300_000);
    expect(resources.map(({ name }) => /index-\d+\.jsonl/.exec(name)?.[0]).filter(Boolean)).toEqual([
      "index-0001.jsonl",
    ]);
    await visitRoute(page, "/vector/history/13", "team-1000/policy");
    expect((await downloadCsv(page, "Events")).trimEnd().split("\r\n")).toHaveLength(1601);
  });

  test("the theme defaults to the system preference, and a toggled theme persists across reloads", async () => {
    const dashboard = await startDashboard(createTestDirectory());
    const page = await openPage(dashboard.url, "/", { colorScheme: "dark" });
    const getBrightness = () =>
      page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)[0]));
    expect(await getBrightness()).toBeLessThan(40);
    await page.getByLabel("Switch between light and dark").click();
    await page.reload();
    await waitUntilRendered(page);
    expect(await getBrightness()).toBeGreaterThan(220);
  });
});
