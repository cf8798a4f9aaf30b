const MINUS_SIGN = "−";

export function formatFixed(value: number | null | undefined, digitCount: number): string {
  if (typeof value !== "number") return "–";
  // Rounds to 12 significant digits first, so that floating-point error cannot change how a tie such as 1.25 rounds.
  return Number(value.toPrecision(12))
    .toLocaleString("en", {
      minimumFractionDigits: digitCount,
      maximumFractionDigits: digitCount,
      signDisplay: "negative",
    })
    .replace("-", MINUS_SIGN);
}

export function formatSigned(value: number | null | undefined, digitCount = 1): string {
  const text = formatFixed(value, digitCount);
  return (value ?? 0) > 0 && /[1-9]/.test(text) ? `+${text}` : text;
}

/** Records store scores as fractions; one point is 0.01. */
export const toPoints = (score: number | null | undefined) => (typeof score === "number" ? 100 * score : null);

export const formatPercent = (fraction: number) => `${Number((100 * fraction).toFixed(1))}%`;

export const formatCount = (count: number, noun: string, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export const truncateAddress = (address: string) =>
  address.length > 14 ? `${address.slice(0, 6)}…${address.slice(-4)}` : address;

/** Formats `place_block` as "Place block". */
export function formatLabel(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

export function formatDuration(seconds: number): string {
  const totalSeconds = Math.max(0, Math.round(seconds));
  const formatUnits = (large: number, largeUnit: string, small: number, smallUnit: string) =>
    `${Math.floor(large)} ${largeUnit}${small >= 1 ? ` ${Math.floor(small)} ${smallUnit}` : ""}`;
  if (totalSeconds < 60) return `${totalSeconds} s`;
  if (totalSeconds < 3600)
    return formatUnits(totalSeconds / 60, "min", totalSeconds < 600 ? totalSeconds % 60 : 0, "s");
  if (totalSeconds < 86_400) return formatUnits(totalSeconds / 3600, "h", (totalSeconds % 3600) / 60, "min");
  return formatUnits(totalSeconds / 86_400, "d", totalSeconds < 864_000 ? (totalSeconds % 86_400) / 3600 : 0, "h");
}

export const getElapsedSeconds = (from: string | number, to: string | number) =>
  (new Date(to).getTime() - new Date(from).getTime()) / 1000;

export const formatDateTime = (time: string) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** Formats any JSON value for a table cell. */
export function formatValue(value: unknown): string {
  if (value === null || value === undefined) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(5)));
  if (Array.isArray(value)) return value.map(formatValue).join(", ");
  return typeof value === "string" ? value : JSON.stringify(value);
}
