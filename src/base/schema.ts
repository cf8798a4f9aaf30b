import { closest } from "fastest-levenshtein";
import type { z } from "zod";
import { InputError } from "./faults.ts";

const MAX_REPORTED_ISSUES = 5;

/** Validates external data. The error names `source`, each invalid key and the cause. */
export function parseInput<Schema extends z.ZodType>(schema: Schema, value: unknown, source: string): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.slice(0, MAX_REPORTED_ISSUES).flatMap((issue) => {
    const formatKeyPath = (...keys: PropertyKey[]) => [...issue.path, ...keys].join(".");
    if (issue.code !== "unrecognized_keys")
      return issue.path.length ? `${formatKeyPath()}: ${issue.message}` : issue.message;
    return issue.keys.slice(0, MAX_REPORTED_ISSUES).map((key) => {
      if (issue.path.length > 0 && getSchemaKeys(schema, []).includes(key))
        return `unknown key "${formatKeyPath(key)}"; "${key}" belongs at the top level, before any table`;
      const closestKey = closest(key, getSchemaKeys(schema, issue.path));
      return `unknown key "${formatKeyPath(key)}"${closestKey ? `; did you mean "${formatKeyPath(closestKey)}"?` : ""}`;
    });
  });
  throw new InputError(`${source}: ${problems.join("; ")}`);
}

interface Definition {
  shape?: Record<PropertyKey, z.ZodType>;
  innerType?: z.ZodType;
  in?: z.ZodType;
}

function getSchemaKeys(schema: z.ZodType | undefined, path: PropertyKey[]): string[] {
  if (!schema) return [];
  const { shape, innerType, in: piped } = schema.def as Definition;
  if (!shape) return getSchemaKeys(innerType ?? piped, path);
  return path.length ? getSchemaKeys(shape[path[0]!], path.slice(1)) : Object.keys(shape);
}
