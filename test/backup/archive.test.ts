import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkArchive, extractArchive, writeArchive } from "../../src/validator/backup/archive.ts";
import { createTestDirectory } from "../support/index.ts";

const control = { signal: new AbortController().signal, onProgress() {} };

test("empty, large, long-named and non-ASCII members round-trip, and tar lists them", async () => {
  const contents = { empty: Buffer.alloc(0), large: randomBytes(3_000_001), "données/語.txt": randomBytes(512) };
  contents[`${"a".repeat(200)}/${"b".repeat(200)}`] = randomBytes(1);
  const [source, output] = [createTestDirectory(contents), createTestDirectory()];
  const archivePath = join(source, "a.tar");
  const members = Object.keys(contents).map((path) => ({ path, content: join(source, path), mode: 0o700 }));
  expect(await writeArchive(archivePath, members, ["the wallet"], control)).toBe(4);
  const listing = await checkArchive(archivePath, control);
  expect(listing.excluded).toEqual(["the wallet"]);
  await extractArchive(archivePath, listing, output, control);
  for (const [path, bytes] of Object.entries(contents))
    expect([readFileSync(join(output, path)).equals(bytes), statSync(join(output, path)).mode & 0o777]).toEqual([
      true,
      0o700,
    ]);
  expect(execFileSync("tar", ["-xOf", archivePath, "large"], { maxBuffer: 1 << 22 }).equals(contents.large)).toBe(true);
});

test("a failed or aborted write leaves no file", async () => {
  const directory = createTestDirectory();
  const archivePath = join(directory, "a.tar");
  const member = { path: "a", content: randomBytes(1 << 20) };
  const missingMember = { path: "b", content: join(directory, "missing") };
  await expect(writeArchive(archivePath, [member, missingMember], [], control)).rejects.toThrow("ENOENT");
  const controller = new AbortController();
  const onProgress = ({ done }) => done === 1 && controller.abort(new Error("interrupted"));
  await expect(
    writeArchive(archivePath, [member, member, member], [], { signal: controller.signal, onProgress }),
  ).rejects.toThrow("interrupted");
  expect(readdirSync(directory)).toEqual([]);
});

test("a path outside the arena, a missing file, and a change after the check are refused", async () => {
  const directory = createTestDirectory();
  const [unsafePath, archivePath] = [join(directory, "unsafe.tar"), join(directory, "a.tar")];
  await writeArchive(unsafePath, [{ path: "../a", content: Buffer.from("text") }], [], control);
  await expect(checkArchive(unsafePath, control)).rejects.toThrow("not a Tiltyard backup");
  for (const path of [archivePath, directory]) await expect(checkArchive(path, control)).rejects.toThrow("not a file");

  await writeArchive(archivePath, [{ path: "a", content: Buffer.from("text") }], [], control);
  const listing = await checkArchive(archivePath, control);
  writeFileSync(archivePath, readFileSync(archivePath).with(512, 0));
  await expect(extractArchive(archivePath, listing, createTestDirectory(), control)).rejects.toThrow("SHA-256 of a");
});
