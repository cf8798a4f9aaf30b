/** A record failed a check. `location` is its path, followed by the line, entry or unit where one applies. */
export class VerificationError extends Error {
  override name = "Falsehood";
  readonly location: string;

  constructor(location: string, message: string) {
    super(message);
    this.location = location;
  }
}

/** Human-readable descriptions of the checks run and skipped so far for one store. */
export class Findings {
  readonly checked = new Set<string>();
  /** Checks that were not requested or do not apply. */
  readonly notChecked = new Set<string>();
  /** Requested checks that could not be run. They make the status `incomplete`, not `failed`. */
  readonly cannotCheck = new Set<string>();
  /** Informational messages, which do not affect the status. */
  readonly notes: string[] = [];
}

export function assertRecord(condition: unknown, location: string, message: string): asserts condition {
  if (!condition) throw new VerificationError(location, message);
}

/** Absolute tolerance, since floating-point sums depend on the order of addition. */
const TOLERANCE = 1e-9;

/** Throws at the first field where `published` differs from `expected`, which `expectedPrefix` introduces. */
export function assertRecordEqual(
  location: string,
  expectedPrefix: string,
  published: unknown,
  expected: unknown,
  fieldPath = "",
): void {
  if (isObject(published) && isObject(expected)) {
    for (const key of new Set([...Object.keys(expected), ...Object.keys(published)])) {
      assertRecordEqual(
        location,
        expectedPrefix,
        published[key],
        expected[key],
        fieldPath ? `${fieldPath}.${key}` : key,
      );
    }
  } else if (!isClose(published ?? null, expected ?? null)) {
    throw new VerificationError(
      location,
      `${fieldPath} is ${formatValue(published)}, but ${expectedPrefix} ${formatValue(expected)}`,
    );
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function isClose(a: unknown, b: unknown): boolean {
  return a === b || (typeof a === "number" && typeof b === "number" && Math.abs(a - b) <= TOLERANCE);
}

function formatValue(value: unknown): string {
  return value === undefined ? "absent" : JSON.stringify(value).slice(0, 200);
}
