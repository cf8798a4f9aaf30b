import { HarnessFault } from "../base/faults.ts";
import { sum } from "../base/sum.ts";
import type { Terms } from "./terms.ts";

export interface Crowning {
  hotkey: string | null;
  vacated: boolean;
}

export interface ChampionShare {
  /** 1-based rank; 1 is the newest champion. */
  place: number;
  hotkey: string;
  /** This rank's fraction of the total weight, whether or not it is burned. */
  share: number;
  burned: boolean;
}

/** Fractions of all weight, by hotkey. With `burn` they sum to one. */
export interface Weights {
  weights: Record<string, number>;
  burn: number;
}

/** Divides `share` among the newest `crownings` (ordered newest first). `split` is normalised over filled ranks. */
export function places<Champion extends Crowning>(
  crownings: Champion[],
  { share, split }: Pick<Terms, "share" | "split">,
  isRegistered: (hotkey: string) => boolean,
): (Champion & ChampionShare)[] {
  const champions = crownings
    .filter((crowning): crowning is Champion & { hotkey: string } => crowning.hotkey !== null)
    .slice(0, split.length);
  const splitTotal = sum(split.slice(0, champions.length));
  return champions.map((champion, index) => ({
    ...champion,
    place: index + 1,
    share: (share * split[index]!) / splitTotal,
    burned: champion.vacated || !isRegistered(champion.hotkey),
  }));
}

/** Sums the shares of every open competition by hotkey. The remainder is burned. */
export function weightsOf(championShares: ChampionShare[]): Weights {
  const weightsByHotkey = new Map<string, number>();
  for (const { hotkey, share, burned } of championShares) {
    if (!burned && share > 0) weightsByHotkey.set(hotkey, (weightsByHotkey.get(hotkey) ?? 0) + share);
  }
  return { weights: Object.fromEntries(weightsByHotkey), burn: Math.max(0, 1 - sum([...weightsByHotkey.values()])) };
}

/** Maps hotkeys to current UIDs. `burn`, and the weight of any deregistered hotkey, go to the subnet's owner. */
export function computeSharesByUid(
  { weights, burn }: Weights,
  { uids, owner }: { uids: ReadonlyMap<string, number>; owner: string | undefined },
): Map<number, number> {
  const ownerUid = owner === undefined ? undefined : uids.get(owner);
  if (ownerUid === undefined)
    throw new HarnessFault(
      "the subnet owner's hotkey is not registered, so there is no UID to receive the burned weight",
    );
  const shares = new Map([[ownerUid, burn]]);
  for (const [hotkey, fraction] of Object.entries(weights)) {
    const uid = uids.get(hotkey) ?? ownerUid;
    shares.set(uid, (shares.get(uid) ?? 0) + fraction);
  }
  return shares;
}
