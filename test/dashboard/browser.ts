import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export const DESKTOP_VIEWPORT = { width: 1280, height: 900 };
export const PHONE_VIEWPORT = { width: 375, height: 760 };

/** Returns `TILTYARD_CHROMIUM` if set, otherwise a Chromium executable on the PATH. */
export function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidatePaths = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => names.map((name) => join(directory, name)));
  return process.env.TILTYARD_CHROMIUM || candidatePaths.find((path) => existsSync(path));
}

export function launchChromium() {
  const executablePath = findChromium();
  if (!executablePath) throw new Error("Chromium is not on the PATH; install it, or set TILTYARD_CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu"] });
}

/** Resolves when the page has no loading placeholder and no unrendered chart. */
export function waitUntilRendered(page) {
  return page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".loading, .chart:empty"));
}
