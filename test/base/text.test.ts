import { execFileSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readUserJson, readUserText } from "../../src/base/text.ts";
import { createTestDirectory } from "../support/index.ts";

const createFile = (content) => join(createTestDirectory({ file: content }), "file");

test("a file is read up to its limit, without its byte-order mark, and refused beyond it", async () => {
  expect(await readUserText(createFile("\uFEFFé\r\n"), 7)).toBe("é\r\n");
  await expect(readUserText(createFile("12345678"), 7)).rejects.toThrow("is 8 bytes; the limit is 7 bytes");
});

test.skipIf(process.platform === "win32")("a pipe has the same limit", async () => {
  const pipe = join(createTestDirectory(), "pipe");
  execFileSync("mkfifo", [pipe]);
  const readPipe = async (text) => (await Promise.all([readUserText(pipe, 7), writeFile(pipe, text)]))[0];
  expect(await readPipe("1234567")).toBe("1234567");
  await expect(readPipe("12345678")).rejects.toThrow("the limit is 7 bytes");
});

test.each([
  ["Windows-1252", Buffer.from('[\n"one",\n"café",\n"two"]', "latin1"), "is not UTF-8 at line 3"],
  ["a trailing comma in a list", "[\n1,\n]\n", "line 3"],
  ["a trailing comma in an object", '{\n"a": 1,\n}\n', "line 3"],
  ["Python's True", '{\r\n"a": 1,\r\n"b": True,\r\n"c": 2\r\n}', "line 3"],
])("%s is refused with its line", async (_, content, expectedMessage) => {
  await expect(readUserJson(createFile(content), 100)).rejects.toThrow(expectedMessage);
});
