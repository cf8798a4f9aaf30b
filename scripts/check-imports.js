// Checks the layout of src/ that docs/architecture.md describes: layering, import cycles and directory sizes.
import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";

/** A component imports only from the rows below its own. */
const ROWS = [
  ["cli", "index.ts"],
  ["classroom", "demo"],
  ["validator", "miner", "worker", "verify", "dashboard"],
  ["arena"],
  ["competitions/registry.ts"],
  ["duel", "harbor", "competitions/babylm", "competitions/vector"],
  ["grader", "lm", "policy"],
  ["datasets"],
  ["tabletop", "chain", "hub", "records", "work", "sandbox"],
  ["ladder", "tensor", "toolchain", "blobs"],
  ["base"],
];

/** Entries are copies of these directories, so they may import no package and only the listed components. */
const SELF_CONTAINED = { lm: ["tensor"], tensor: [] };

const MAX_FILES_PER_DIRECTORY = 16;
/** It has one file for each task. */
const UNLIMITED_DIRECTORY = "tabletop/tasks";

const IMPORT = /(?:^(?:import|export)\b[^;"'`]*?\bfrom |^import |\bimport\()\s*"([^"]+)"/gm;

const getComponent = (path) => ROWS.flat().find((component) => path === component || path.startsWith(`${component}/`));
const getRowIndex = (component) => ROWS.findIndex((row) => row.includes(component));
const resolveImport = (file, specifier) => posix.join(posix.dirname(file), specifier);

function findLayerViolation(file, specifier) {
  const importer = getComponent(file);
  const allowed = SELF_CONTAINED[importer];
  if (specifier.startsWith("node:")) return undefined;
  if (!specifier.startsWith(".")) return allowed && `${importer} may not import packages`;
  const target = getComponent(resolveImport(file, specifier));
  if (target === importer) return undefined;
  if (allowed) return allowed.includes(target) ? undefined : `${importer} may not import ${target}`;
  return getRowIndex(target) > getRowIndex(importer) ? undefined : `it is not in a row below ${importer}`;
}

function checkLayers(importsByFile) {
  return [...importsByFile].flatMap(([file, specifiers]) => {
    if (!getComponent(file)) return `${file}: its directory is not in ROWS`;
    return specifiers.flatMap((specifier) => {
      const violation = findLayerViolation(file, specifier);
      return violation ? `${file} imports "${specifier}": ${violation}` : [];
    });
  });
}

/** Type-only and dynamic imports count too. */
function checkCycles(importsByFile) {
  const visited = new Set();
  const visitFile = (file, stack) => {
    if (stack.includes(file)) return [`import cycle: ${[...stack.slice(stack.indexOf(file)), file].join(" -> ")}`];
    if (visited.has(file)) return [];
    visited.add(file);
    return (importsByFile.get(file) ?? [])
      .filter((specifier) => specifier.startsWith("."))
      .flatMap((specifier) => visitFile(resolveImport(file, specifier), [...stack, file]));
  };
  return [...importsByFile.keys()].flatMap((file) => visitFile(file, []));
}

function checkDirectorySizes(files) {
  return [...Map.groupBy(files, (file) => posix.dirname(file))]
    .filter(([directory, { length }]) => length > MAX_FILES_PER_DIRECTORY && directory !== UNLIMITED_DIRECTORY)
    .map(([directory, { length }]) => `${directory} has ${length} files; the limit is ${MAX_FILES_PER_DIRECTORY}`);
}

const root = process.argv[2] ?? "src";
const files = readdirSync(root, { recursive: true }).filter((file) => file.endsWith(".ts"));
const readImports = (file) => [...readFileSync(`${root}/${file}`, "utf8").matchAll(IMPORT)].map((match) => match[1]);
const importsByFile = new Map(files.map((file) => [file, [...new Set(readImports(file))]]));
const problems = [...checkLayers(importsByFile), ...checkCycles(importsByFile), ...checkDirectorySizes(files)];
console.log(problems.join("\n") || `Checked the imports of ${files.length} files.`);
process.exitCode = problems.length > 0 ? 1 : 0;
