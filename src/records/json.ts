// Serialises JSON like Python's `json.dumps(sort_keys=True)`, so that a store is byte-compatible with Attune's.

/** Every number under one of these keys is a float, which Python prints as `1.0` where JavaScript prints `1`. */
const FLOAT_KEYS = new Set([
  "scores",
  "king_score",
  "challenger_score",
  "delta_points",
  "delta_interval",
  "sign_test_p",
  "void_fraction",
  "lane_share",
  "share",
  "split",
]);

/** Single-line JSON without whitespace, used for index lines and signature input. */
export function formatCanonicalJson(value: unknown): string {
  return escapeNonAscii(formatValue(value, false, undefined));
}

/** Indented JSON with a trailing newline, used for record files. */
export function formatPrettyJson(value: unknown): string {
  return `${escapeNonAscii(formatValue(value, false, "\n"))}\n`;
}

function formatValue(value: unknown, isFloat: boolean, indent: string | undefined): string {
  if (typeof value === "number") return formatNumber(value, isFloat);
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  const innerIndent = indent && `${indent}  `;
  const joinMembers = (members: string[]) =>
    innerIndent && members.length ? innerIndent + members.join(`,${innerIndent}`) + indent : members.join();
  if (Array.isArray(value))
    return `[${joinMembers(value.map((element) => formatValue(element, isFloat, innerIndent)))}]`;
  const members: string[] = [];
  for (const key of Object.keys(value).sort()) {
    const field = (value as Record<string, unknown>)[key];
    if (field === undefined) continue;
    members.push(
      `${JSON.stringify(key)}${innerIndent ? ": " : ":"}${formatValue(field, isFloat || FLOAT_KEYS.has(key), innerIndent)}`,
    );
  }
  return `{${joinMembers(members)}}`;
}

function formatNumber(value: number, isFloat: boolean): string {
  if (!Number.isFinite(value)) throw new RangeError(`a record cannot contain the non-finite number ${value}`);
  const magnitude = Math.abs(value);
  if (magnitude >= 1e16 || (magnitude > 0 && magnitude < 1e-4))
    return value.toExponential().replace(/(?<=e[+-])(?=\d$)/, "0");
  return isFloat && Number.isInteger(value) ? `${value}.0` : String(value);
}

function escapeNonAscii(json: string): string {
  return json.replace(/[\u007f-\uffff]/g, (codeUnit) => `\\u${codeUnit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
