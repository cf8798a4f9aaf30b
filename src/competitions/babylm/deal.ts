import { sum } from "../../base/sum.ts";
import { computeApportionment } from "../../ladder/apportion.ts";
import { createDrawStream, type DealSeed } from "../../ladder/draws.ts";

const HASH_DOMAIN = "babylm/units/1";

/** Samples `documentCount` documents in the pool's genre proportions, without replacement across rounds. */
export function dealDocuments<Document extends { id: string; genre: string }>(
  pool: Document[],
  documentCount: number,
  seed: DealSeed,
): Document[] {
  const sortedPool = pool.toSorted((a, b) => compareCodeUnits(a.genre, b.genre) || compareCodeUnits(a.id, b.id));
  const strata = [...Map.groupBy(sortedPool, (document) => document.genre)].map(([genre, remaining]) => {
    const draw = createDrawStream(HASH_DOMAIN, seed, genre);
    return { remaining, draw, tieBreak: draw(2 ** 32) };
  });
  strata.sort((a, b) => a.tieBreak - b.tieBreak);
  let roundDocuments: Document[] = [];
  for (let round = 0; round <= seed.round; round++) {
    const sizes = strata.map(({ remaining }) => remaining.length);
    const drawCounts = sum(sizes) <= documentCount ? sizes : computeApportionment(documentCount, sizes);
    roundDocuments = strata.flatMap(({ remaining, draw }, index) =>
      Array.from({ length: drawCounts[index]! }, () => remaining.splice(draw(remaining.length), 1)[0]!),
    );
  }
  return roundDocuments;
}

/** Locale collation differs between machines, so `localeCompare` would make the deal irreproducible. */
function compareCodeUnits(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
