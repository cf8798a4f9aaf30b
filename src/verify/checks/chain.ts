import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../base/faults.ts";
import type { Chain } from "../../chain/chain.ts";
import { openChain } from "../../chain/open.ts";
import { parseCommitment } from "../../ladder/commitment.ts";
import type { EventSide, LadderEvent, Manifest } from "../../records/schemas.ts";
import { getEventEntry } from "../../records/summary.ts";
import { assertRecord, assertRecordEqual, type Findings } from "../findings.ts";

type ManifestChain = NonNullable<Manifest["chain"]>;

/** `chainLocation` is a network name, a node URL, or the directory of an arena with a local chain. */
export async function openNamedChain(chainLocation: string, manifestChain: ManifestChain | undefined): Promise<Chain> {
  await using resources = new AsyncDisposableStack();
  const chain = resources.use(await connectToChain(chainLocation, manifestChain));
  const expectedHash = manifestChain?.genesis_hash;
  const genesisHash = expectedHash && (await chain.getGenesisHash());
  if (genesisHash !== expectedHash)
    throw new InputError(
      `--chain is not this store's chain: its genesis hash is ${genesisHash}, but the manifest names ${expectedHash}`,
    );
  resources.move();
  return chain;
}

function connectToChain(chainLocation: string, manifestChain: ManifestChain | undefined): Promise<Chain> {
  if (manifestChain?.network !== "local") {
    if (chainLocation === "local")
      throw new InputError("--chain is 'local', but this store does not use a local chain; pass a node URL");
    // A store without a netuid has only block hashes to check, and those are the same for every subnet.
    return openChain({ network: chainLocation, netuid: manifestChain?.netuid ?? 0, directory: "." });
  }
  if (existsSync(join(chainLocation, "local-chain")))
    return openChain({ network: "local", directory: chainLocation, mustExist: true });
  throw new InputError(
    `--chain ${chainLocation} contains no local-chain; this store uses a local chain, so pass its arena's directory`,
  );
}

/** Checks `event.seed` against the chain's block hash, and the entry against its commitment at `commit_block`. */
export async function checkOnChain(
  chain: Chain,
  event: LadderEvent,
  location: string,
  findings: Findings,
): Promise<void> {
  if (!event.seed) return;
  const hash = await chain.getBlockHash(event.seed.block);
  if (hash === undefined) {
    findings.cannotCheck.add(`the seed of ${location}: this chain has not finalized block ${event.seed.block}`);
    return;
  }
  assertRecordEqual(location, `block ${event.seed.block} of the chain has`, event.seed.hash, hash, "seed.hash");
  findings.checked.add("each seed against the chain");

  await checkRegistration(chain, getEventEntry(event), location, findings);
  const { hotkey, commit_block: block, repo, revision, weights_sha256: digest } = getEventEntry(event);
  if (hotkey === null || block === null) return;
  const chainEntry = await chain.getCommitment(hotkey);
  const commitment = chainEntry && parseCommitment(chainEntry.text);
  if (!chainEntry) {
    findings.cannotCheck.add(`the commitment of ${repo}: the chain stores none for ${hotkey}`);
  } else if (chainEntry.block > block) {
    // A repeated commitment is allowed, but is indistinguishable from a validator choosing an earlier seed block.
    findings.notChecked.add(
      commitment && commitment.repo === repo && commitment.revision === revision
        ? `that ${repo} was committed by block ${block}, which determined its seed: the chain stores that commitment at block ${chainEntry.block}`
        : `the commitment of ${repo}, since ${hotkey} has overwritten it`,
    );
  } else {
    assertRecord(commitment, location, `the on-chain value of ${hotkey} is not a valid commitment`);
    const published = { competition: event.rules.competition, repo, revision, digest, block };
    assertRecordEqual(location, "the chain has", published, { ...commitment, block: chainEntry.block }, "commitment");
    findings.checked.add("each commitment against the chain");
  }
}

async function checkRegistration(chain: Chain, side: EventSide, location: string, findings: Findings): Promise<void> {
  const { hotkey, commit_block: block, registration, repo } = side;
  if (!registration || hotkey === null || block === null) return;
  const chainRegistration = await chain.getCommitmentRegistration({ hotkey, block });
  // A node that has pruned the block answers with the present registration, which may differ.
  if (chain.kind === "public" && chainRegistration !== registration) {
    findings.cannotCheck.add(
      `the registration of ${repo} at block ${block}: the record has ${registration} and this node ${chainRegistration ?? "none"}; unless it is an archive node, it may have pruned that block`,
    );
    return;
  }
  assertRecordEqual(location, "the chain has", registration, chainRegistration, "registration");
  findings.checked.add("each registration against the chain");
}
