import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseConfig } from "../../src/arena/config.ts";
import { listDirectory } from "../../src/classroom/files.ts";
import { requireLocalArena } from "../../src/classroom/import.ts";
import { createTestDirectory } from "../support/index.ts";
import {
  createEntryZip,
  createToyClassroom,
  createZip,
  formatSkillFile,
  mutateIndexRecord,
  withDeclaredSize,
  withEncryptionFlag,
} from "./support.ts";

const ZOE = "Zoë Müller";

function formatGradescopeIndex(submissions) {
  const lines = submissions.map(
    ([number, name, sid, time = "2029-01-01 00:00:00.000000000 Z"]) =>
      `submission_${number}:\n  :submitters:\n  - :name: ${name}\n    :sid: '${sid}'\n    :email: ${sid}@example.edu\n` +
      `  :created_at: &${number} ${time}\n  :history: []\n`,
  );
  return `---\n${lines.join("")}`;
}

/** Per LMS: a name that two students share, a first export, and a second export in which one of them resubmits. */
const EXPORTS = {
  moodle: [
    ZOE,
    {
      [`${ZOE}_401_assignsubmission_file_/my work.zip`]: createEntryZip(0.2),
      [`${ZOE}_401_assignsubmission_onlinetext_/onlinetext.html`]: "hello",
      [`${ZOE}_402_assignsubmission_file_/project/skill.json`]: formatSkillFile(0.5),
    },
    { [`${ZOE.normalize("NFD")}_401_assignsubmission_file_final.zip`]: createEntryZip(0.9) },
  ],
  canvas: [
    "müllerzoë",
    {
      "müllerzoë_401_7001_work.zip": createEntryZip(0.2),
      "müllerzoë_401_7002_report.pdf": "%PDF",
      "müllerzoë_402_7003_skill-1.json": formatSkillFile(0.5),
    },
    { "müllerzoë_LATE_401_7950_work-1.zip": createEntryZip(0.9) },
  ],
  blackboard: [
    ZOE,
    {
      "Task_1_z_m_attempt_2029-01-01-10-00-00.txt": `Name: ${ZOE} (401)\r\nAssignment: Task 1\r\n`,
      "Task_1_z_m_attempt_2029-01-01-10-00-00_work.zip": createEntryZip(0.2),
      "Task_1_z_n_attempt_2029-01-01-09-00-00_old.zip": createEntryZip(0.1),
      "Task_1_z_n_attempt_2029-01-01-11-00-00.txt": `Name: ${ZOE} (402)\r\n`,
      "Task_1_z_n_attempt_2029-01-01-11-00-00_work.zip": createEntryZip(0.5),
    },
    {
      "Task_1_z_m_attempt_2029-01-02-10-00-00.txt": `Name: ${ZOE} (401)\r\n`,
      "Task_1_z_m_attempt_2029-01-02-10-00-00_new.zip": createEntryZip(0.9),
    },
  ],
  gradescope: [
    ZOE,
    {
      "assignment_7_export/submission_metadata.yml": formatGradescopeIndex([
        [11, ZOE, 401],
        [12, ZOE, 402],
      ]),
      "assignment_7_export/submission_11/skill.json": formatSkillFile(0.2),
      "assignment_7_export/submission_12/skill.json": formatSkillFile(0.5),
    },
    {
      "assignment_7_export/submission_metadata.yml": formatGradescopeIndex([[13, ZOE, 401]]),
      "assignment_7_export/submission_13/skill.json": formatSkillFile(0.9),
    },
  ],
};

const PACKINGS = {
  directory: (files) => createTestDirectory(files),
  zip: (files) => join(createTestDirectory({ "all.zip": createZip({ ...files, "__MACOSX/._all": "x" }) }), "all.zip"),
  "zip in a directory": (files) => createTestDirectory({ "all.zip": createZip(files), ".DS_Store": "x" }),
};

describe.each(Object.keys(EXPORTS))("%s", (lms) => {
  test.each(Object.keys(PACKINGS))(
    "as a %s distinguishes students with the same name and detects a resubmission",
    async (packing) => {
      const [name, first, second] = EXPORTS[lms];
      const arena = createToyClassroom({ submissions_per_hotkey: 2 });
      expect(await arena.importAndListOutcomes(PACKINGS[packing](first))).toEqual(["entered", "entered"]);
      expect(await arena.importAndListOutcomes(PACKINGS[packing](second))).toEqual(["entered"]);
      const { standings } = await arena.playStandings();
      expect(standings.map((row) => [row.name, row.id, Math.round(row.points)])).toEqual([
        [name, "401", 90],
        [name, "402", 50],
      ]);
    },
  );
});

test("an entry's file list is independent of its packaging", async () => {
  const files = { "skill.json": formatSkillFile(0.5), "données/é.txt": "x" };
  const prefixFiles = (prefix, mapPath = (path) => path) =>
    Object.fromEntries(Object.entries(files).map(([path, text]) => [mapPath(prefix + path), text]));
  const arena = createToyClassroom();
  await arena.importUploads({
    ...prefixFiles("directory/"),
    ...prefixFiles("wrapped twice/a b/c/"),
    "wrapped twice/report.pdf": "%PDF",
    "zip.ZIP": createZip(files),
    "dotted.zip": createZip(prefixFiles("./")),
    "mac.zip": createZip({
      ...prefixFiles("w/", (path) => path.normalize("NFD")),
      "__MACOSX/w/._skill.json": "x",
      "w/.DS_Store": "",
      "w/Icon\r": "",
    }),
    "unflagged.zip": mutateIndexRecord(createZip({ "données/é.txt": "x", ...files }), (record) =>
      record.writeUInt16LE(0, 8),
    ),
    "windows.zip": createZip({
      "w\\": "",
      ...prefixFiles("w/", (path) => path.replaceAll("/", "\\")),
      "w\\Thumbs.db": "x",
      "w\\Desktop.ini": "x",
      "w\\skill.json:Zone.Identifier": "x",
    }),
    "nested/outer.zip": createZip({ "inner/inner.zip": createZip(files) }),
    "secrets.zip": createZip({ ...files, ".env": "TOKEN=1", ".git/HEAD": "x" }),
  });
  const listings = await Promise.all(
    arena.state.entries.listLatest(99).map((entry) => arena.hub.listPublicFiles(entry)),
  );
  expect(listings.map((listing) => listing.map(({ path }) => path))).toEqual(
    Array(9).fill([".gitattributes", "données/é.txt", "skill.json"]),
  );
});

const validFiles = { "skill.json": formatSkillFile(1) };
const createNestedZip = (depth) =>
  depth === 0 ? createEntryZip(1) : createZip({ "again.zip": createNestedZip(depth - 1) });
const BROKEN = {
  "not a zip": ["not a zip at all", /is damaged, or is not a zip/],
  truncated: [createEntryZip(1).subarray(0, 60), /is damaged/],
  "no bytes": ["", /is damaged/],
  "no files": [createZip({}), /contains no files/],
  "wrong checksum": [
    mutateIndexRecord(createEntryZip(1), (record) => record.writeUInt32LE(1, 16)),
    /fails its checksum/,
  ],
  password: [withEncryptionFlag(createEntryZip(1)), /protected by a password/],
  bzip2: [mutateIndexRecord(createEntryZip(1), (record) => record.writeUInt16LE(12, 10)), /unusual method/],
  "path traversal": [createZip({ ...validFiles, "../../../escaped": "x" }), /leads outside/],
  "path traversal with backslashes": [createZip({ ...validFiles, "..\\..\\..\\escaped": "x" }), /leads outside/],
  absolute: [createZip({ ...validFiles, "/escaped": "x" }), /leads outside/],
  link: [createZip({ ...validFiles, up: { symlinkTarget: ".." } }), /up is a link/],
  "file and directory": [createZip({ ...validFiles, a: "x", "a/b": "x" }), /unsafe to write/],
  "too large": [withDeclaredSize(createEntryZip(1), 3 * 2 ** 30), /unpacks to 3 GiB; the limit is 2 GiB/],
  "larger than declared": [withDeclaredSize(createZip({ "skill.json": " ".repeat(1 << 20) }), 10), /too many bytes/],
  "too deep": [createNestedZip(3), /more than 3 deep/],
  "two entries": [createZip({ "a/skill.json": "1", "b/skill.json": "2" }), /more than one entry: a\/, b\//],
  "two zips": [createZip({ "a.zip": createEntryZip(1), "b.zip": createEntryZip(0) }), /more than one zip/],
  "no entry": [createZip({ "essay.pdf": "%PDF" }), /no skill.json, only essay.pdf/],
};

test("each broken upload is listed with its reason, and writes nothing outside the extraction directory", async () => {
  const path = createTestDirectory({
    ...Object.fromEntries(Object.entries(BROKEN).map(([name, [bytes]]) => [`${name}.zip`, bytes])),
    "tarball.tar.gz": "x",
    "linked/skill.json": formatSkillFile(1),
    "grades.csv": "x",
  });
  mkdirSync(join(path, "empty"));
  symlinkSync("../grades.csv", join(path, "linked/borrowed"));
  const arena = createToyClassroom();
  expect((await arena.importUploads(path)).ignored).toEqual(["grades.csv"]);
  const { standings } = await arena.playStandings();
  expect(Object.fromEntries(standings.map(({ name, reason }) => [name, reason]))).toEqual({
    ...Object.fromEntries(Object.entries(BROKEN).map(([name, [, reason]]) => [name, expect.stringMatching(reason)])),
    tarball: "tarball.tar.gz is not a zip; submit a zip or a directory",
    empty: "it contains no files",
    linked: expect.stringMatching(/borrowed is a link/),
  });
  expect(readdirSync(arena.dir, { recursive: true }).filter((name) => name.includes("escaped"))).toEqual([]);
  expect(existsSync("/escaped")).toBe(false);
  expect(readdirSync(join(arena.dir, "state/scratch"))).toEqual([]);
});

test("a corrupt zip is either entered with its original content or marked broken, and never aborts the import", async () => {
  const original = createZip({ "w/skill.json": formatSkillFile(0.5), "w/notes.txt": "some notes ".repeat(9) });
  const corruption = fc.tuple(fc.nat(original.length - 1), fc.integer({ min: 1, max: 255 }));
  const files = (await fc.sample(corruption, { seed: 1, numRuns: 150 })).map(([offset, mask], number) => {
    const copy = Buffer.from(original);
    copy[offset] ^= mask;
    return [`student ${number}.zip`, copy];
  });
  const arena = createToyClassroom();
  expect(new Set(await arena.importAndListOutcomes(Object.fromEntries(files)))).toEqual(new Set(["entered", "broken"]));
  expect(new Set(arena.state.entries.listLatest(999).map(({ digest }) => digest)).size).toBe(1);
});

test("import is idempotent, and an older export does not replace a newer one", async () => {
  const arena = createToyClassroom({ submissions_per_hotkey: 3 });
  const first = createTestDirectory({ "ada.zip": createEntryZip(0.2), "bob.zip": "junk" });
  for (const name of ["ada.zip", "bob.zip"]) utimesSync(join(first, name), 1000, 1000);
  const readState = async () => [await arena.chain.getHead(), arena.state.database.all("SELECT * FROM hand_ins")];
  await arena.importUploads(first);
  const before = await readState();
  expect((await arena.importUploads(first)).hand_ins).toMatchObject([{ changed: false }, { changed: false }]);
  expect(await readState()).toEqual(before);

  const second = createTestDirectory({ "ada.zip": createEntryZip(0.9), "bob.zip": createEntryZip(0.5) });
  utimesSync(join(second, "ada.zip"), 2000, 2000);
  await arena.importUploads(second);
  expect(await arena.importAndListOutcomes(first)).toEqual(["superseded", "superseded"]);
  // As stored by a release that worded the refusal differently.
  arena.state.database.run("UPDATE hand_ins SET content = 'other' WHERE outcome = 'broken'");
  expect(await arena.importAndListOutcomes(first)).toEqual(["superseded", "superseded"]);
  expect(Object.fromEntries(await arena.computeScores())).toEqual({ ada: 90, bob: 50 });

  await arena.importUploads({ "ada.zip": createEntryZip(0.2) });
  expect(Object.fromEntries(await arena.computeScores())).toEqual({ ada: 20, bob: 50 });
  expect(arena.getStatuses()).toHaveLength(3);
});

test("a broken upload uses no submission, and an over-limit upload is entered once the limit is raised", async () => {
  const arena = createToyClassroom();
  await arena.importUploads({ "ada.zip": "junk" });
  expect(await arena.importAndListOutcomes({ "ada.zip": createEntryZip(0.2) })).toEqual(["entered"]);
  expect(await arena.importAndListOutcomes({ "ada.zip": createEntryZip(0.9) })).toEqual(["over-limit"]);
  expect((await arena.importUploads({ "ada.zip": createEntryZip(0.9) })).hand_ins[0].changed).toBe(false);
  const [row] = (await arena.playStandings()).standings;
  expect([Math.round(row.points), row.notes]).toEqual([20, [expect.stringMatching(/later upload.*limit/)]]);
  await arena.restart();
  arena.document.toy = { submissions_per_hotkey: 2 };
  await arena.importUploads({ "ada.zip": createEntryZip(0.9) });
  expect(await arena.computeScores()).toEqual([["ada", 90]]);
});

test("after closes_at, lateness is determined by the export's timestamp or late flag, then by onTime", async () => {
  const arena = createToyClassroom({ closes_at: "2020-06-01T00:00:00Z" });
  const canvas = { "ada_1_10_w.zip": createEntryZip(0.2), "bob_LATE_2_11_w.zip": createEntryZip(0.3) };
  expect(await arena.importAndListOutcomes(canvas)).toEqual(["late", "late"]);
  expect(await arena.importAndListOutcomes(canvas, { onTime: true })).toEqual(["entered", "late"]);
  await arena.importUploads({
    "submission_metadata.yml": formatGradescopeIndex([
      [1, "cy", 3, "2020-05-31 16:59:00.000000000 -07:00"],
      [2, "di", 4, "2020-05-31 17:01:00.000000000 -07:00"],
    ]),
    "submission_1/skill.json": formatSkillFile(0.4),
    "submission_2/skill.json": formatSkillFile(0.5),
  });
  await arena.submit("eve", { skill: 1 });
  expect(Object.fromEntries(await arena.computeScores())).toEqual({
    cy: 40,
    ada: 20,
    bob: "late",
    di: "late",
    "eve/entry": "refused",
  });
});

test("similar but unequal names are distinct entrants", async () => {
  const arena = createToyClassroom();
  const names = ["Ana", "ana", "Aña", "A na", "A-na", "王伟", "王薇", "ada_2030_05_w", "bob_2030_05_w"];
  const path = createTestDirectory(
    Object.fromEntries(names.map((name, index) => [`${name}.zip`, createEntryZip(index / 10)])),
  );
  for (const byte of [0x82, 0xa0])
    writeFileSync(Buffer.from(`${path}/Jos${String.fromCharCode(byte)}.zip`, "latin1"), createEntryZip(1));
  const { hand_ins: uploads } = await arena.importUploads(path);
  expect(new Set(uploads.map(({ hotkey }) => hotkey)).size).toBe(11);
  expect(uploads.map(({ name }) => name)).toEqual(expect.arrayContaining(["José", "Josá"]));
});

test("an ambiguous export is rejected without importing any upload", async () => {
  const arena = createToyClassroom();
  await expect(
    arena.importUploads({ "ada.zip": createEntryZip(1), "ada/skill.json": formatSkillFile(0) }),
  ).rejects.toThrow(/name the same entrant/);
  const equivalentNames = { [`${ZOE}.zip`]: createEntryZip(1), [`${ZOE.normalize("NFD")}.zip`]: createEntryZip(0) };
  await expect(arena.importUploads(equivalentNames)).rejects.toThrow(/name the same entrant/);
  await expect(arena.importUploads(validFiles)).rejects.toThrow(/is a single entry/);
  await expect(arena.importUploads({ "notes.txt": "x" })).rejects.toThrow(/no directory or zip/);
  const numbered = { "cs_101_4021_ada.zip": createEntryZip(1), "cs_101_4022_bob.zip": createEntryZip(0) };
  await expect(arena.importUploads(numbered)).rejects.toThrow(/--from canvas or --from plain/);
  expect(arena.getStatuses()).toEqual([]);
  expect(await arena.importAndListOutcomes(numbered, { system: "plain" })).toEqual(["entered", "entered"]);
});

test("an export's file count and index file are validated before any content is read", async () => {
  const path = createTestDirectory({ "ada/skill.json": formatSkillFile(1), "bob.zip": createEntryZip(1) });
  expect(listDirectory(path, 3)).toHaveLength(3);
  expect(() => listDirectory(path, 2)).toThrow("exceeds the limit of 2 files");
  const index = withDeclaredSize(createZip({ "submission_metadata.yml": "" }), 65 << 20);
  await expect(
    createToyClassroom().importUploads(join(createTestDirectory({ "all.zip": index }), "all.zip")),
  ).rejects.toThrow("the limit is 64 MiB");
  symlinkSync("bob.zip", join(path, "submission_metadata.yml"));
  await expect(createToyClassroom().importUploads(path)).rejects.toThrow("submission_metadata.yml is a link");
});

test("a wrapper directory is skipped, but a single student's directory is not", async () => {
  const importNames = async (files) =>
    (await createToyClassroom().importUploads(files)).hand_ins.map(({ name }) => name);
  expect(
    await importNames({ "week 1/ada.zip": createEntryZip(1), "week 1/bob/skill.json": formatSkillFile(0) }),
  ).toEqual(["ada", "bob"]);
  expect(await importNames({ "ada/project/skill.json": formatSkillFile(1), "ada/report/a.pdf": "x" })).toEqual(["ada"]);
  expect(
    await importNames({ ". Ada_4_assignsubmission_file/skill.json": formatSkillFile(1), ".vscode/a": "x" }),
  ).toEqual([". Ada"]);
  expect(await importNames({ "ada.zip": createZip({ "project/skill.json": formatSkillFile(1) }) })).toEqual(["ada"]);
});

test("the published records contain no student name", async () => {
  const arena = createToyClassroom();
  await arena.importUploads({
    "Lovelace.zip": createZip({ "Lovelace/skill.json": formatSkillFile(0.5) }),
    "Babbage.zip": "junk",
  });
  await arena.drain();
  await arena.playStandings();
  const files = readdirSync(arena.store, { recursive: true, withFileTypes: true }).filter((dirent) => dirent.isFile());
  const published = files.map(({ parentPath, name }) => name + readFileSync(join(parentPath, name), "latin1")).join();
  expect(published).toContain(arena.getKingRepo());
  expect(published).not.toMatch(/lovelace|babbage/i);
});

test("import requires the local chain and hub", () => {
  for (const document of [{ network: "finney" }, { hub: { url: "https://hub.example" } }])
    expect(() => requireLocalArena(parseConfig(document, "tiltyard.toml", []))).toThrow(/local chain and hub/);
});
