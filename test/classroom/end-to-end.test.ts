import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { expect, test } from "vitest";
import { createEntryFiles, FAST_GRADER_CONFIG, readSpeech } from "../support/entries.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory, runCli } from "../support/index.ts";
import { createZip, withDeclaredSize } from "./support.ts";

/** Assigns `share` of the probability mass to lowercase letters and spaces, so a higher `share` scores better. */
function createEntry(share, options) {
  const mutateModel = `(model) => {
    const logprobs = model.tokens.map((_, id) =>
      Math.log(${1 - share} / 256 + (id === 32 || (id > 96 && id < 123) ? ${share} / 27 : 0)));
    model.logprob = (ids, index) => logprobs[ids[index]];
    model.dist = () => ({ logprobs });
  }`;
  return createEntryFiles({ mutateModel, ...options });
}

const prefixPaths = (files, prefix) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [prefix + path, content]));
const PACKINGS = [
  (files) => files,
  (files) => ({ ...prefixPaths(files, "my entry/"), "__MACOSX/my entry/._train.sh": "x" }),
  (files) => prefixPaths(files, "Coursework\\final\\"),
];

const BROKEN = {
  "Truncated Zip": [createZip(createEntry(0.9)).subarray(0, 300), "broken", /damaged, or is not a zip/],
  "Path Traversal": [createZip({ ...createEntry(0.9), "../../escaped": "x" }), "broken", /leads outside/],
  "Too Large": [withDeclaredSize(createZip(createEntry(0.9)), 3 * 2 ** 30), "broken", /the limit is 2 GiB/],
  "No Server": [createZip(createEntry(0.9, { files: { "serve.sh": undefined } })), "broken", /no serve.sh/],
  "Training Crash": [createZip(createEntry(0.9, { train: "exit 3" })), "refused", /train.*3/],
};

function readCsv(path) {
  const parseCells = (line) =>
    [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)].map(([, text, unquoted]) => text ?? unquoted);
  const [header, ...rows] = readFileSync(path, "utf8").slice(1).trimEnd().split("\r\n").map(parseCells);
  return rows.map((cells) => Object.fromEntries(header.map((column, index) => [column, cells[index]])));
}

test("the CLI produces a standings CSV from a text directory and 60 zips", { timeout: 600_000 }, async () => {
  const students = Array.from({ length: 55 }, (_, index) => `Zoë O'Brien ${index}`);
  const exportDirectory = createTestDirectory({
    ...Object.fromEntries(
      students.map((name, index) => [`${name}.zip`, createZip(PACKINGS[index % 3](createEntry((index + 1) / 100)))]),
    ),
    ...Object.fromEntries(Object.entries(BROKEN).map(([name, [bytes]]) => [`${name}.zip`, bytes])),
  });
  const textDirectory = createTestDirectory(
    Object.fromEntries([40, 60, 80].map((index) => [`${index}.txt`, readSpeech(index, 20_000)])),
  );
  const cwd = createFastTestDirectory();
  const runCommand = async (...args) => {
    const result = await runCli(args, { cwd });
    expect(result.code, result.stderr.slice(-2000) + result.stdout).toBe(0);
    return result;
  };
  await runCommand("data", "split", textDirectory, "--out", "data", "--pool", "3", "--validation", "1");
  await runCommand("init", ".", "--data", "data", "--submissions", "3", "--closes-at", "2020-05-31T23:59:00+02:00");
  const config = parse(readFileSync(join(cwd, "tiltyard.toml"), "utf8"));
  expect(config.babylm).toMatchObject({ submissions_per_hotkey: 3, grader: { corpus_sha256: expect.any(Object) } });
  const audits = {
    audit_positions: 4,
    audit_total_positions: 4,
    causal_documents: 1,
    swapped_documents: 0,
    rescored_documents: 0,
  };
  Object.assign(config.babylm, {
    review: false,
    rule: "margin",
    grader: { ...config.babylm.grader, ...FAST_GRADER_CONFIG, ...audits },
  });
  writeFileSync(join(cwd, "tiltyard.toml"), stringify(config));

  expect((await runCommand("validator", "import", exportDirectory, "--on-time")).stdout).toMatch(
    /babylm: 4 broken, 56 entered/,
  );
  const secondImport = await runCommand("validator", "import", exportDirectory, "--json");
  expect(secondImport.json.hand_ins.filter(({ changed }) => !changed)).toHaveLength(60);
  const { stdout } = await runCommand("validator", "standings", "--csv", "standings.csv");

  const rows = readCsv(join(cwd, "standings.csv"));
  expect(rows.slice(0, 55).map(({ rank, name }) => [rank, name])).toEqual(
    students.toReversed().map((name, index) => [String(index + 1), name]),
  );
  for (const row of rows.slice(1, 55)) {
    expect(Number(row.points_low)).toBeLessThan(Number(row.points));
    expect(Number(row.gap_high)).toBeGreaterThan(Number(row.gap));
  }
  expect(rows.slice(55)).toMatchObject(
    Object.entries(BROKEN)
      .sort()
      .map(([name, [, status, reason]]) => ({ name, status, points: "", reason: expect.stringMatching(reason) })),
  );
  expect(stdout).toContain(`--entropy ${rows[0].entropy}`);
});
