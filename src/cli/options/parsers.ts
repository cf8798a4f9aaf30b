import { InvalidArgumentError } from "commander";
import { parseEntropy, type SeedBlock } from "../../ladder/draws.ts";

/** Creates an option parser for integers from `min` to `max` inclusive. */
export function createIntegerParser(min: number, max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
    if (value >= min && value <= max) return value;
    const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
    throw new InvalidArgumentError(`Expected an integer ${range}.`);
  };
}

/** Parses an option value of the form `BLOCK:0xHASH`. */
export function parseEntropyOption(text: string): SeedBlock {
  const seed = parseEntropy(text);
  if (!seed) throw new InvalidArgumentError("Expected BLOCK:0xHASH, where HASH is 64 hex digits.");
  return seed;
}
