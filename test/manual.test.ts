// Parses every command in the manual's shell blocks, and runs those that need no external service.
import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { packageRoot } from "../src/base/paths.ts";
import { createProgram } from "../src/cli/program.ts";
import { readSpeech } from "./support/entries.ts";
import { createTestDirectory, LAUNCHER_PATH } from "./support/index.ts";

const PAGES = [
  "README.md",
  ...readdirSync(join(packageRoot, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const readPage = (page) => readFileSync(join(packageRoot, page), "utf8");
const readCodeBlocks = (page, language) =>
  [...readPage(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map(([, text]) => text);
const readCommands = (page) =>
  readCodeBlocks(page, "sh")
    .join("")
    .replace(/\\\n\s*/g, "")
    .split("\n")
    .map((line) => line.replace(/(^|\s+)#.*/, ""))
    .filter(Boolean);

/** Patterns of commands that are parsed but not run, by reason. */
const EXCLUDED_COMMANDS = {
  "needs the real Hub, chain, reviewer or another machine": /data babylm|arena\.example|FML_REVIEW|tiltyard worker/,
  "runs this test, or is checked by scripts/check-install.sh": /^npm |^git clone|^cd tiltyard/,
  "serves until it is stopped": /tiltyard dashboard(?!.*--export)/,
  "needs a held entry or a second pool, and is run by test/compatibility": /validator (approve|reject|rotate-pool)/,
  "needs a GPU, Python's torch or Harbor's layout": /gpu\.sh|^python |py-policy|task\/tests|POLICY_PYTHON/,
  "is a benchmark": /^node bench\/|DATA/,
};

const isExcluded = (line) => Object.values(EXCLUDED_COMMANDS).some((pattern) => pattern.test(line));

/** Lowers a command's budgets and input sizes. */
function reduceWorkload(line) {
  return line
    .replace(/--train-seconds \d+/, "--train-seconds 30")
    .replace(/(policy train .*)--seconds \d+/, "$1--steps 2")
    .replace(/(policy collect .*)--seconds \d+/, "$1--episodes 4")
    .replace(/tiltyard miner new babylm \S+$/, "$& --recipe ngram")
    .replace(/tiltyard grade .*/, "$& --control-seconds 0 --audit-positions 20")
    .replace(/tiltyard policy eval .*/, "$& --tasks drop_ball --runs-per-task 1")
    .replace(/tiltyard init arena$/, `$&; printf 'tasks = ["drop_ball"]\\nruns_per_task = 1' >>arena/tiltyard.toml`)
    .replace(/tiltyard demo .*/, "$& --no-vector")
    .replace(/tiltyard duel .*/, "$& --runs-per-task 1 --no-clips");
}

/** Replaces the official data and the inputs that the reader supplies. */
const CREATE_DATA = `tiltyard data split my-texts --out data --validation 2 --pool 4
mkdir data/dev; cp -r data/corpus data/dev; cp data/validation.jsonl data/dev/documents.jsonl`;
const CREATE_ENTRY = "tiltyard miner new babylm entry --recipe ngram";
const PAGE_SETUP = {
  "docs/babylm.md": CREATE_DATA,
  "docs/grading.md": CREATE_DATA,
  "docs/harbor.md": CREATE_DATA,
  "docs/data.md": CREATE_ENTRY,
  "docs/class.md": `${CREATE_ENTRY}; mkdir export; mv entry "export/Student One"; (cd export; python3 -m zipfile -c ../submissions.zip *)`,
};
/** By page and command substring: setup that replaces a manual step or the output of `data babylm`. */
const COMMAND_SETUP = {
  "docs/data.md": { "data/dev/corpus": CREATE_DATA.split("\n")[1], "tiltyard compare": "cp -r before after" },
};

async function runPages(pages) {
  const texts = Array.from({ length: 8 }, (_, index) => [
    `my-texts/speech ${index}.txt`,
    readSpeech(60 + 9 * index, 12_000),
  ]);
  const cwd = createTestDirectory(Object.fromEntries(texts));
  const lines = new Set(
    pages.flatMap((page) =>
      readCommands(page).map((line) => {
        const setup =
          Object.entries(COMMAND_SETUP[page] ?? {}).find(([substring]) => line.includes(substring))?.[1] ?? "";
        return isExcluded(line) ? "" : `${setup}\n${reduceWorkload(line)}`;
      }),
    ),
  );
  const script = [
    `tiltyard() { "${process.execPath}" "${LAUNCHER_PATH}" "$@"; }`,
    "set -ex",
    PAGE_SETUP[pages[0]] ?? "",
    ...lines,
  ].join("\n");
  await promisify(execFile)("bash", ["--norc", "-c", script], { cwd, maxBuffer: 1 << 26 });
  return cwd;
}

describe.each(PAGES)("%s", (page) => {
  test("its commands parse, and its link targets and anchors exist", async () => {
    for (const line of readCommands(page)) {
      const args = /(?:^|\s)tiltyard (.*)/
        .exec(line.replace("$dev", "--corpus c --documents d").replace("NETUID", "1"))?.[1]
        .split(/\s+/);
      if (!args) continue;
      const parseComplete = new Error("parsed");
      const program = (await createProgram()).hook("preAction", () => Promise.reject(parseComplete));
      await expect(program.parseAsync(args, { from: "user" }), line).rejects.toBe(parseComplete);
    }
    for (const [, target, anchor] of readPage(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
      const path = target ? join(dirname(page), target) : page;
      expect(existsSync(join(packageRoot, path)), `${page} links to ${target}`).toBe(true);
      if (!anchor) continue;
      const headings = [...readPage(path).matchAll(/^#+ (.*)/gm)].map(([, text]) =>
        text
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
      expect(headings, `${page} links to ${target}#${anchor}`).toContain(anchor);
    }
  });
});

const SEASON_PAGES = ["docs/records.md", "docs/dashboard.md"];
const hasRunnableCommands = (page) => readCommands(page).some((line) => !isExcluded(line));

test.each(PAGES.filter((page) => hasRunnableCommands(page) && !SEASON_PAGES.includes(page)))(
  "the commands of %s run",
  { timeout: 600_000 },
  async (page) => {
    await expect(runPages([page])).resolves.toBeTruthy();
  },
);

test("the demo's season can be verified, exported and read through the library", { timeout: 900_000 }, async () => {
  const cwd = await runPages(SEASON_PAGES);
  const example = readCodeBlocks("docs/library.md", "js")[0].replace(
    '"tiltyard"',
    JSON.stringify(join(packageRoot, "src/index.ts")),
  );
  writeFileSync(join(cwd, "example.mjs"), example);
  const { stdout } = await promisify(execFile)(process.execPath, ["example.mjs"], { cwd });
  expect(stdout).toMatch(/^verified\n(true|false)\n$/);
});
