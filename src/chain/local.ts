import { randomBytes } from "node:crypto";
import { computeSha256 } from "../base/hash.ts";
import { sleep } from "../base/timers.ts";
import type { Block, Chain, ChainCommitment, ChainWeights, Signer, Wallet, WeightsOutcome } from "./chain.ts";
import { openLocalState } from "./local-state.ts";
import {
  compareCommitments,
  computeNextWeightsBlock,
  createMetagraph,
  createRejection,
  encodeCommitment,
} from "./rules.ts";
import { createEd25519Signer } from "./signature.ts";
import { toChainWeights } from "./weights.ts";

export interface LocalHyperparameters {
  rateLimitBlocks: number;
  commitReveal: boolean;
  tempoBlocks: number;
}

/** Adds controls that simulate a public chain's own behaviour. Their effects persist in the database. */
export interface LocalChain extends Chain {
  advance(blockCount: number): void;
  /** While `isHeld` is true, new blocks are not finalized. */
  holdFinality(isHeld: boolean): void;
  deregister(hotkey: string): void;
  /** Reassigns the UID of `hotkey` to `successor`. */
  recycle(hotkey: string, successor: Wallet): Signer;
  /** Moves the registration of `hotkey` to `successor`. As on Subtensor, the commitment stays under `hotkey`. */
  swapHotkey(hotkey: string, successor: Wallet): Signer;
  configure(hyperparameters: Partial<LocalHyperparameters>): void;
}

interface Settings extends Omit<LocalHyperparameters, "commitReveal"> {
  secret: string;
  seeded: number;
  heldAt: number | null;
  commitReveal: number;
}

interface Neuron {
  uid: number;
  lastUpdateBlock: number;
  weights: string;
}

/** A hotkey that lost its UID after `lastBlock`, by a swap or by deregistration. */
interface FormerHotkey {
  hotkey: string;
  uid: number;
  registration: string;
  lastBlock: number;
  isSwap: number;
}

/** Only the simulation controls create this table, so other chains keep format version 1's schema. */
const FORMER_HOTKEYS_SCHEMA = `CREATE TABLE IF NOT EXISTS former_hotkeys (
  hotkey TEXT NOT NULL, uid INTEGER NOT NULL, registration TEXT NOT NULL, lastBlock INTEGER NOT NULL, isSwap INTEGER NOT NULL
) STRICT`;

const FINALITY_POLL_INTERVAL_MS = 50;

/**
 * A chain stored in the arena's directory. Only `commit` and `waitForHeadAfter` append blocks, so block numbers do not
 * depend on when weights were set. A `seed` passed at creation makes hotkeys and block hashes deterministic.
 */
export function openLocalChain({
  directory,
  seed,
  mustExist = false,
}: {
  directory: string;
  seed?: string | number | undefined;
  mustExist?: boolean | undefined;
}): LocalChain {
  const state = openLocalState(directory, seed?.toString(), mustExist);
  const { query, read, write } = state;
  const getSettings = () => query<Settings>("SELECT * FROM chain")[0]!;
  const getBestBlockNumber = () =>
    query<{ maxNumber: number | null }>("SELECT max(number) AS maxNumber FROM blocks")[0]!.maxNumber ?? -1;
  const findBlock = (blockNumber: number) =>
    query<Block>("SELECT number, hash FROM blocks WHERE number = ?", blockNumber)[0];
  const getFinalizedHead = () => findBlock(getSettings().heldAt ?? getBestBlockNumber())!;
  const findNeuron = (hotkey: string) =>
    query<Neuron>("SELECT * FROM hotkeys WHERE hotkey = ? AND uid >= 0", hotkey)[0];
  const isKnownHotkey = (hotkey: string) => query("SELECT 1 FROM hotkeys WHERE hotkey = ?", hotkey).length > 0;
  const { secret, seeded } = read(getSettings);

  function deriveSigner({ name = "default", hotkey = "default" }: Wallet): Signer {
    return createEd25519Signer(Buffer.from(computeSha256(JSON.stringify([secret, name, hotkey])), "hex"));
  }

  function registerHotkey(hotkey: string, uid?: number): void {
    query(
      `REPLACE INTO hotkeys (hotkey, uid, lastUpdateBlock)
       VALUES (?, coalesce(?, (SELECT max(uid) + 1 FROM hotkeys), 0), ?)`,
      hotkey,
      uid ?? null,
      getBestBlockNumber(),
    );
  }

  function listFormerHotkeys(): FormerHotkey[] {
    const hasTable = query("SELECT 1 FROM sqlite_schema WHERE name = 'former_hotkeys'").length > 0;
    return hasTable ? query("SELECT * FROM former_hotkeys ORDER BY rowid") : [];
  }

  function releaseUid(hotkey: string, { isSwap }: { isSwap: boolean }): Neuron {
    const neuron = findNeuron(hotkey);
    if (!neuron) throw createRejection("HotKeyNotRegisteredInSubNet", hotkey);
    const registration = computeRegistrationId(neuron.uid, listFormerHotkeys());
    query(FORMER_HOTKEYS_SCHEMA);
    const values = [hotkey, neuron.uid, registration, getBestBlockNumber(), Number(isSwap)];
    query("INSERT INTO former_hotkeys VALUES (?, ?, ?, ?, ?)", ...values);
    query("UPDATE hotkeys SET uid = NULL WHERE hotkey = ?", hotkey);
    return neuron;
  }

  function deregisterHotkey(hotkey: string): number {
    query("DELETE FROM commitments WHERE hotkey = ?", hotkey);
    return releaseUid(hotkey, { isSwap: false }).uid;
  }

  /** Subtensor clears every validator's weight for a UID that it reassigns. */
  function clearWeightsForUid(uid: number): void {
    for (const { hotkey, weights } of query<{ hotkey: string; weights: string }>("SELECT * FROM hotkeys")) {
      const pairs: [number, number][] = JSON.parse(weights);
      storeWeights(hotkey, JSON.stringify(pairs.filter(([targetUid]) => targetUid !== uid)));
    }
  }

  function storeWeights(hotkey: string, weights: string): void {
    query("UPDATE hotkeys SET weights = ? WHERE hotkey = ?", weights, hotkey);
  }

  function appendBlocks(blockCount: number): number {
    const lastBlockNumber = getBestBlockNumber() + blockCount;
    for (let blockNumber = getBestBlockNumber() + 1; blockNumber <= lastBlockNumber; blockNumber++) {
      const hash = seeded ? computeSha256(`${secret}|block|${blockNumber}`) : randomBytes(32).toString("hex");
      query("INSERT INTO blocks VALUES (?, ?, ?)", blockNumber, `0x${hash}`, Date.now());
    }
    const dueClause = "FROM timelocked WHERE revealBlock <= ?";
    for (const row of query<{ hotkey: string; weights: string }>(
      `SELECT * ${dueClause} ORDER BY rowid`,
      lastBlockNumber,
    ))
      storeWeights(row.hotkey, row.weights);
    query(`DELETE ${dueClause}`, lastBlockNumber);
    return lastBlockNumber;
  }

  function setWeights(hotkey: string, weights: ChainWeights): WeightsOutcome {
    const sender = findNeuron(hotkey);
    if (!sender) throw createRejection("HotKeyNotRegisteredInSubNet", hotkey);
    const { rateLimitBlocks, commitReveal, tempoBlocks } = getSettings();
    const block = getBestBlockNumber();
    const retryBlock = computeNextWeightsBlock(sender.lastUpdateBlock, rateLimitBlocks);
    if (block < retryBlock) return { outcome: "rate-limited", retryBlock };
    const pairs = [...weights];
    if (pairs.some(([uid]) => query("SELECT 1 FROM hotkeys WHERE uid = ?", uid).length === 0))
      throw createRejection("UidVecContainInvalidOne", hotkey);
    query("UPDATE hotkeys SET lastUpdateBlock = ? WHERE hotkey = ?", block, hotkey);
    if (!commitReveal) {
      storeWeights(hotkey, JSON.stringify(pairs));
      return { outcome: "set", block };
    }
    const revealBlock = block - (block % tempoBlocks) + tempoBlocks;
    query("INSERT INTO timelocked VALUES (?, ?, ?)", hotkey, revealBlock, JSON.stringify(pairs));
    return { outcome: "pending-reveal", block, revealBlock };
  }

  const owner = deriveSigner({ hotkey: "owner" }).address;
  if (read(getBestBlockNumber) < 0)
    write(() => {
      if (getBestBlockNumber() >= 0) return;
      appendBlocks(1);
      registerHotkey(owner);
      // Hotkeys registered at block 0 would be exempt from the rate limit.
      appendBlocks(1);
    });

  const latestCommitmentSql = "SELECT hotkey, max(block) AS block, text FROM commitments WHERE block <= ?";
  const readCommitments = state.memoizeRead(() => ({
    head: getFinalizedHead(),
    commitments: query<ChainCommitment>(`${latestCommitmentSql} GROUP BY hotkey`, getFinalizedHead().number).sort(
      compareCommitments,
    ),
  }));
  const readMetagraph = state.memoizeRead(() => {
    const rows = query<{ hotkey: string; uid: number }>("SELECT hotkey, uid FROM hotkeys WHERE uid >= 0 ORDER BY uid");
    const formerHotkeys = listFormerHotkeys();
    const neurons = rows.map((row) => ({ ...row, registration: computeRegistrationId(row.uid, formerHotkeys) }));
    const ownerNeuron = neurons.find(({ registration }) => registration === computeRegistrationId(0, []));
    return createMetagraph(neurons, ownerNeuron?.hotkey ?? owner);
  });

  return {
    kind: "local",
    getGenesisHash: async () => read(() => findBlock(0)!.hash),
    getHead: async () => read(getFinalizedHead),
    getBlockHash: async (blockNumber) =>
      read(() => (blockNumber <= getFinalizedHead().number ? findBlock(blockNumber)?.hash : undefined)),
    async getBlockTime(blockNumber) {
      const [block] = read(() => query<{ timeMs: number }>("SELECT timeMs FROM blocks WHERE number = ?", blockNumber));
      return new Date(block?.timeMs ?? Date.now());
    },
    async waitForHeadAfter(blockNumber, signal) {
      for (;;) {
        signal?.throwIfAborted();
        if (read(getBestBlockNumber) <= blockNumber)
          write(() => appendBlocks(Math.max(0, blockNumber + 1 - getBestBlockNumber())));
        const finalized = read(getFinalizedHead);
        if (finalized.number > blockNumber) return finalized;
        await sleep(FINALITY_POLL_INTERVAL_MS, signal);
      }
    },
    listCommitments: async () => readCommitments(),
    getCommitment: async (hotkey) =>
      read(
        () =>
          query<ChainCommitment>(
            `${latestCommitmentSql} AND hotkey = ? GROUP BY hotkey`,
            getFinalizedHead().number,
            hotkey,
          )[0],
      ),
    getCommitmentRegistration: async ({ hotkey, block }) =>
      read(() => {
        const formerHotkeys = listFormerHotkeys();
        const formerHotkey = formerHotkeys.find((row) => row.hotkey === hotkey && row.lastBlock >= block);
        const neuron = findNeuron(hotkey);
        return formerHotkey?.registration ?? (neuron && computeRegistrationId(neuron.uid, formerHotkeys));
      }),
    getMetagraph: async () => readMetagraph(),
    async loadSigner(wallet) {
      const signer = deriveSigner(wallet);
      if (!read(() => isKnownHotkey(signer.address)))
        write(() => isKnownHotkey(signer.address) || registerHotkey(signer.address));
      return signer;
    },
    commit: async ({ address: hotkey }, text) =>
      write(() => {
        encodeCommitment(text);
        if (!findNeuron(hotkey)) throw createRejection("AccountNotAllowedCommit", hotkey);
        const block = appendBlocks(1);
        query("INSERT INTO commitments VALUES (?, ?, ?)", hotkey, block, text);
        return { hotkey, block, text };
      }),
    setWeights: async ({ address }, shares) => write(() => setWeights(address, toChainWeights(shares))),
    async getWeights(hotkey) {
      const neuron = read(() => findNeuron(hotkey));
      return neuron && { lastUpdateBlock: neuron.lastUpdateBlock, weights: new Map(JSON.parse(neuron.weights)) };
    },

    advance: (blockCount) => void write(() => appendBlocks(blockCount)),
    holdFinality: (isHeld) =>
      void write(() => query("UPDATE chain SET heldAt = ?", isHeld ? getFinalizedHead().number : null)),
    deregister: (hotkey) => void write(() => deregisterHotkey(hotkey)),
    recycle(hotkey, successor) {
      const signer = deriveSigner(successor);
      write(() => {
        const uid = deregisterHotkey(hotkey);
        registerHotkey(signer.address, uid);
        clearWeightsForUid(uid);
      });
      return signer;
    },
    swapHotkey(hotkey, successor) {
      const signer = deriveSigner(successor);
      write(() => {
        if (findNeuron(signer.address)) throw createRejection("HotKeyAlreadyRegisteredInSubNet", signer.address);
        const { uid, lastUpdateBlock, weights } = releaseUid(hotkey, { isSwap: true });
        query("REPLACE INTO hotkeys VALUES (?, ?, ?, ?)", signer.address, uid, lastUpdateBlock, weights);
      });
      return signer;
    },
    configure(hyperparameters) {
      write(() => {
        const { rateLimitBlocks, commitReveal, tempoBlocks } = { ...getSettings(), ...hyperparameters };
        const assignments = "rateLimitBlocks = ?, commitReveal = ?, tempoBlocks = ?";
        query(`UPDATE chain SET ${assignments}`, rateLimitBlocks, Number(commitReveal), tempoBlocks);
      });
    },
    [Symbol.asyncDispose]: async () => state[Symbol.dispose](),
  };
}

/** Counts the UID's earlier registrations in place of a block number, since registering appends no block here. */
function computeRegistrationId(uid: number, formerHotkeys: FormerHotkey[]): string {
  return `${uid}@${formerHotkeys.filter((row) => row.uid === uid && !row.isSwap).length}`;
}
