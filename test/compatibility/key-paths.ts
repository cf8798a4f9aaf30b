// Reduces JSON values, files and SQLite databases to the names in them.
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { DatabaseSync } from "node:sqlite";

/** Paths whose values are identifiers that programs match on. The snapshot includes those values. */
const IDENTIFIER_PATH = /^(blame|stage)$|\bformat$|(stages|steps)\[\]\.name$|hand_ins\[\]\.outcome$/;

export function sortUnique(values) {
  return [...new Set(values)].sort();
}

/** Replaces the data-dependent parts of a key or file path with placeholders. */
function normalizeName(name) {
  return name
    .replace(/\b([0-9a-f]{2}\/)?[0-9a-f]{64}\b/g, (_, prefix) => (prefix ? "<prefix>/<sha256>" : "<sha256>"))
    .replace(/\b[0-9a-f]{40}\b/g, "<revision>")
    .replace(/\b5[1-9A-HJ-NP-Za-km-z]{47}\b/g, "<hotkey>");
}

/** Every key path in `value`, such as `units[].task`. The elements of an array are merged. */
export function listKeyPaths(value, path = "") {
  if (Array.isArray(value)) return sortUnique(value.flatMap((element) => listKeyPaths(element, `${path}[]`)));
  if (typeof value === "string" && IDENTIFIER_PATH.test(path)) return [`${path} = ${value}`];
  if (value === null || typeof value !== "object") return [];
  return sortUnique(
    Object.entries(value).flatMap(([key, child]) => {
      // The keys of `counts` are the entry statuses present, which depend on who won. /metrics lists all statuses.
      const name = path.endsWith("competitions[].counts") ? "<status>" : normalizeName(key);
      const childPath = path ? `${path}.${name}` : name;
      return [childPath, ...listKeyPaths(child, childPath)];
    }),
  );
}

export function listFiles(directory) {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((dirent) => dirent.isFile())
    .map((dirent) => relative(directory, join(dirent.parentPath, dirent.name)))
    .sort();
}

/** The normalized name of each file in `paths`, and the key paths of those that are JSON, JSON Lines or safetensors. */
export function listFileKeyPaths(directory, paths = listFiles(directory)) {
  return sortUnique(
    paths.flatMap((path) => {
      const name = normalizeName(path);
      const keyPaths = parseDocuments(join(directory, path)).flatMap((document) => listKeyPaths(document));
      return [name, ...keyPaths.map((keyPath) => `${name}: ${keyPath}`)];
    }),
  );
}

function parseDocuments(path) {
  const bytes = readFileSync(path);
  if (path.endsWith(".json")) return [JSON.parse(bytes)];
  if (path.endsWith(".jsonl")) return bytes.toString().trim().split("\n").map(parseIfObject);
  if (!path.endsWith(".safetensors")) return [];
  const { __metadata__: metadata = {}, ...tensors } = JSON.parse(bytes.subarray(8, 8 + bytes.readUInt32LE(0)));
  return [
    Object.fromEntries(Object.keys(tensors).map((name) => [name, null])),
    { __metadata__: Object.fromEntries(Object.entries(metadata).map(([key, text]) => [key, parseIfObject(text)])) },
  ];
}

function parseIfObject(text) {
  return /^[[{]/.test(text) ? JSON.parse(text) : text;
}

export function queryRows(databasePath, sql, ...parameters) {
  using database = new DatabaseSync(databasePath, { timeout: 60_000 });
  return database
    .prepare(sql)
    .all(...parameters)
    .map((row) => ({ ...row }));
}

/** `user_version`, then each column as `table.column TYPE`. */
export function listColumns(databasePath) {
  const [{ user_version: version }] = queryRows(databasePath, "PRAGMA user_version");
  const rows = queryRows(
    databasePath,
    `SELECT tables.name || '.' || columns.name || ' ' || columns.type AS description
     FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'`,
  );
  return [`user_version = ${version}`, ...sortUnique(rows.map((row) => row.description))];
}
