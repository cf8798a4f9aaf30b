import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../base/paths.ts";

export const PACKAGE_VERSION: string = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8")).version;
