import { createDecipheriv, hash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bls12_381 as bls } from "@noble/curves/bls12-381.js";
import { numberToBytesLE } from "@noble/curves/utils.js";
import { getDynamicBuilder, getLookupFn } from "@polkadot-api/metadata-builders";
import * as scale from "@polkadot-api/substrate-bindings";
import { sr25519CreateDerive } from "@polkadot-labs/hdkd";
import { ed25519, sr25519 } from "@polkadot-labs/hdkd-helpers";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { createTestDirectory, requireDevelopmentData } from "../support/index.ts";

export const NETUID = 7;
export const ROUND_1000_SIGNATURE =
  "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39";

const toHex = (bytes) => `0x${Buffer.from(bytes).toString("hex")}`;
const fromHex = (text) => new Uint8Array(Buffer.from(text.slice(2), "hex"));
const concatBytes = (...parts) => new Uint8Array(Buffer.concat(parts));
const account = scale.AccountId(42);
const createVariant = (type, value) => ({ type, value });
const ZERO_HASH = toHex(new Uint8Array(32));

let cachedRuntime = null;
function loadRuntime(path) {
  if (cachedRuntime) return cachedRuntime;
  const raw = new Uint8Array(readFileSync(path));
  const metadata = scale.unifyMetadata(scale.decAnyMetadata(raw));
  const builder = getDynamicBuilder(getLookupFn(metadata));
  const buildCodec = builder.buildDefinition;
  const extensions = metadata.extrinsic.extensionsByVersion[0];
  const extras = scale.Struct(
    Object.fromEntries(extensions.map((extension) => [extension.identifier, buildCodec(extension.type)])),
  );
  const { address, signature, call } = metadata.extrinsic;
  const system = metadata.pallets.find(({ name }) => name === "System");
  const version = builder
    .buildConstant("System", "Version")
    .dec(system.constants.find(({ name }) => name === "Version").value);
  const extrinsic = scale.Struct({
    length: scale.compact,
    format: scale.u8,
    sender: buildCodec(address),
    signature: buildCodec(signature),
    extras,
    call: buildCodec(call),
  });
  cachedRuntime = { raw, builder, extras, extrinsic, call: buildCodec(call), version };
  return cachedRuntime;
}

/** Decrypts a timelock for drand round 1000, using `ROUND_1000_SIGNATURE`. */
export function decryptTimelock(ciphertext) {
  const computeDigest = (data) => hash("sha256", data, "buffer");
  const xorBytes = (a, b) => a.map((byte, index) => byte ^ b[index]);
  const shared = bls.pairing(
    bls.G1.Point.fromHex(ROUND_1000_SIGNATURE),
    bls.G2.Point.fromBytes(ciphertext.slice(0, 96)),
  );
  const flattenCoefficients = (element) =>
    typeof element === "bigint" ? [numberToBytesLE(element, 48)] : Object.values(element).flatMap(flattenCoefficients);
  const sigma = xorBytes(ciphertext.slice(104, 136), computeDigest(concatBytes(...flattenCoefficients(shared))));
  const key = xorBytes(ciphertext.slice(144, 176), computeDigest(sigma));
  const body = ciphertext.slice(192, -36);
  const cipher = createDecipheriv("aes-256-gcm", key, ciphertext.slice(-28, -16)).setAuthTag(body.slice(-16));
  return concatBytes(cipher.update(body.slice(0, -16)), cipher.final());
}

/**
 * A mock Subtensor node that uses mainnet's metadata. It decodes each extrinsic, checks its signature and nonce, and
 * applies it in a new block. `faults.isUnresponsive` ignores every request; `faults.dropReply` stops responding on a
 * socket after it submits an extrinsic; `faults.beforeInclusion` runs before that extrinsic's block is sealed. Blocks
 * below `faults.firstStateBlock` have no state, and those from 1 to below `faults.firstHeaderBlock` have no header.
 */
export async function startNode(context, { patchMetadata = (bytes) => bytes } = {}) {
  const runtime = loadRuntime(requireDevelopmentData(context, "subtensor/finney-424.scale"));
  const walletsDirectory = createTestDirectory();
  const state = new Map();
  const blocks = [];
  const calls = [];
  const methods = [];
  const nonces = new Map();
  const faults = {
    isUnresponsive: false,
    dropReply: false,
    invalid: undefined,
    firstStateBlock: 0,
    firstHeaderBlock: 0,
  };
  const hotkeys = [];
  const subscriptions = new Set();
  let timelocked = [];
  let finalizedNumber = 0;
  let isFinalityHeld = false;

  const getStorageCodec = (name) =>
    runtime.builder.buildStorage(...(name.includes(".") ? name : `SubtensorModule.${name}`).split("."));
  const put = (name, keys, value) => {
    const key = getStorageCodec(name).keys.enc(...keys);
    value === undefined ? state.delete(key) : state.set(key, toHex(getStorageCodec(name).value.enc(value)));
  };
  const get = (name, ...keys) => {
    const stored = state.get(getStorageCodec(name).keys.enc(NETUID, ...keys));
    return stored === undefined ? getStorageCodec(name).fallback : getStorageCodec(name).value.dec(stored);
  };
  const set = (name, value) => put(name, [NETUID], value);
  const setUidValue = (name, uid, value) => set(name, Object.assign([...get(name)], { [uid]: value }));

  function notifySubscribers(kind, block) {
    for (const { socket, method, id } of subscriptions) {
      if (method === kind && !faults.isUnresponsive && !socket.isMuted)
        socket.send(JSON.stringify({ jsonrpc: "2.0", method, params: { subscription: id, result: block.header } }));
    }
  }

  function finalizeBlocks() {
    if (isFinalityHeld || finalizedNumber === blocks.length - 1) return;
    finalizedNumber = blocks.length - 1;
    notifySubscribers("chain_finalizedHead", blocks[finalizedNumber]);
  }

  function sealBlock(extrinsics = [], apply = () => []) {
    const number = blocks.length;
    if (number >= Number(get("LastEpochBlock")) + get("Tempo")) {
      set("LastEpochBlock", BigInt(number));
      for (const reveal of timelocked) reveal();
      timelocked = [];
    }
    const events = apply(number);
    const stored = getStorageCodec("System.Events").value.enc(events);
    // A module's error takes four bytes, of which the library's encoder writes only the first.
    const padding = new Uint8Array(events[0]?.event.value.type === "ExtrinsicFailed" ? 3 : 0);
    state.set(
      getStorageCodec("System.Events").keys.enc(),
      toHex(concatBytes(stored.slice(0, 11), padding, stored.slice(11))),
    );
    const timeMs = BigInt(Date.now());
    put("Timestamp.Now", [], timeMs);
    const slotDigest = concatBytes(
      Uint8Array.of(6),
      Buffer.from("aura"),
      scale.Bytes().enc(scale.u64.enc(timeMs / 12_000n)),
    );
    const parentHash = blocks.at(-1)?.hash ?? ZERO_HASH;
    const header = {
      parentHash,
      number: `0x${number.toString(16)}`,
      stateRoot: ZERO_HASH,
      extrinsicsRoot: ZERO_HASH,
      digest: { logs: [toHex(slotDigest)] },
    };
    const encoded = concatBytes(
      fromHex(parentHash),
      scale.compact.enc(number),
      new Uint8Array(64),
      scale.compact.enc(1),
      slotDigest,
    );
    blocks.push({ header, hash: toHex(scale.Blake2256(encoded)), extrinsics, state: new Map(state) });
    notifySubscribers("chain_allHead", blocks[number]);
    finalizeBlocks();
  }

  function storeWeights(uid, uids, values) {
    put(
      "Weights",
      [NETUID, uid],
      uids.map((targetUid, index) => [targetUid, values[index]]),
    );
  }

  function dispatchCall(sender, { type: pallet, value: { type: name, value: args } }, number) {
    const uid = args.netuid === NETUID ? get("Uids", sender) : undefined;
    if (pallet === "Commitments") {
      if (uid === undefined) return "AccountNotAllowedCommit";
      return put("Commitments.CommitmentOf", [NETUID, sender], { deposit: 0n, block: number, info: args.info });
    }
    if (uid === undefined) return "HotKeyNotRegisteredInSubNet";
    if (BigInt(number) - get("LastUpdate")[uid] < get("WeightsSetRateLimit")) return "SettingWeightsTooFast";
    if (name === "set_mechanism_weights") {
      if (get("CommitRevealWeightsEnabled")) return "CommitRevealEnabled";
      if (args.version_key < get("WeightsVersionKey")) return "IncorrectWeightVersionKey";
      storeWeights(uid, args.dests, args.weights);
    } else {
      if (args.commit_reveal_version !== 4) return "IncorrectCommitRevealVersion";
      timelocked.push(() => {
        if (args.reveal_round !== 1000n) return;
        const list = scale.Vector(scale.u16);
        const [hotkey, uids, values, key] = scale
          .Tuple(scale.Bytes(), list, list, scale.u64)
          .dec(decryptTimelock(args.commit));
        if (account.dec(hotkey.slice()) === sender && key >= get("WeightsVersionKey")) storeWeights(uid, uids, values);
      });
    }
    setUidValue("LastUpdate", uid, BigInt(number));
  }

  function validateExtrinsic(encoded) {
    const { format, sender, signature, extras, call } = runtime.extrinsic.dec(encoded);
    const extraBytes = runtime.extras.enc(extras);
    const era = extraBytes[0] + 256 * extraBytes[1];
    const [period, phase] = [2 << (era % 16), era >> 4];
    const birth = extraBytes[0] === 0 ? 0 : blocks.length - 1 - ((blocks.length - 1 - phase) % period);
    const payload = concatBytes(
      runtime.call.enc(call),
      extraBytes,
      scale.u32.enc(runtime.version.spec_version),
      scale.u32.enc(runtime.version.transaction_version),
      fromHex(blocks[0].hash),
      fromHex(blocks[birth].hash),
      new Uint8Array([0]),
    );
    const curve = { Sr25519: sr25519, Ed25519: ed25519 }[signature.type];
    const signed = payload.length > 256 ? scale.Blake2256(payload) : payload;
    const isSignatureValid =
      format === 0x84 && curve.verify(fromHex(signature.value), signed, account.enc(sender.value));
    const isNonceCurrent = extras.CheckNonce === (nonces.get(sender.value) ?? 0);
    const invalid =
      faults.invalid ??
      (isSignatureValid ? (isNonceCurrent ? undefined : createVariant("Stale")) : createVariant("BadProof"));
    return { sender: sender.value, call, invalid };
  }

  function submitExtrinsic(encoded, socket) {
    const { sender, call, invalid } = validateExtrinsic(encoded);
    if (invalid) throw new Error(`Invalid Transaction: ${invalid.type}`);
    nonces.set(sender, (nonces.get(sender) ?? 0) + 1);
    calls.push({ sender, name: call.value.type, args: call.value.value });
    socket.isMuted = faults.dropReply;
    faults.beforeInclusion?.();
    sealBlock([encoded], (number) => {
      const error = dispatchCall(sender, call, number);
      const dispatch_info = {
        weight: { ref_time: 0n, proof_size: 0n },
        class: createVariant("Normal"),
        pays_fee: createVariant("No"),
      };
      const event = error
        ? createVariant("ExtrinsicFailed", {
            dispatch_info,
            dispatch_error: createVariant("Module", createVariant(call.type, createVariant(error))),
          })
        : createVariant("ExtrinsicSuccess", { dispatch_info });
      return [{ phase: createVariant("ApplyExtrinsic", 0), event: createVariant("System", event), topics: [] }];
    });
    return toHex(scale.Blake2256(fromHex(encoded)));
  }

  const runtimeCalls = {
    Metadata_metadata_versions: () => scale.Vector(scale.u32).enc([16]),
    Metadata_metadata_at_version: () => scale.Option(scale.Bytes()).enc(patchMetadata(Buffer.from(runtime.raw))),
    AccountNonceApi_account_nonce: (accountId) => scale.u32.enc(nonces.get(account.dec(accountId)) ?? 0),
    TaggedTransactionQueue_validate_transaction(args) {
      const { invalid } = validateExtrinsic(`0x${args.slice(4, -64)}`);
      const valid = { priority: 0n, requires: [], provides: [], longevity: 64n, propagate: true };
      const { value } = runtime.builder.buildRuntimeCall("TaggedTransactionQueue", "validate_transaction");
      return value.enc(
        invalid ? { success: false, value: createVariant("Invalid", invalid) } : { success: true, value: valid },
      );
    },
  };
  const findBlock = (blockHash) => (blockHash ? blocks.find((block) => block.hash === blockHash) : blocks.at(-1));
  const createSubscribeHandler = (method, getInitialBlock) => (_, socket) => {
    const id = `subscription-${methods.length}`;
    subscriptions.add({ socket, method, id });
    const notification = { jsonrpc: "2.0", method, params: { subscription: id, result: getInitialBlock().header } };
    queueMicrotask(() => socket.send(JSON.stringify(notification)));
    return id;
  };
  const rpc = {
    rpc_methods: () => ({ methods: Object.keys(rpc) }),
    system_name: () => "subtensor",
    system_properties: () => ({ ss58Format: 42 }),
    chain_subscribeAllHeads: createSubscribeHandler("chain_allHead", () => blocks.at(-1)),
    chain_subscribeFinalizedHeads: createSubscribeHandler("chain_finalizedHead", () => blocks[finalizedNumber]),
    chain_unsubscribeAllHeads: () => true,
    chain_unsubscribeFinalizedHeads: () => true,
    chain_getFinalizedHead: () => blocks[finalizedNumber].hash,
    chain_getBlockHash: ([number]) =>
      number > 0 && number < faults.firstHeaderBlock ? null : blocks[Number(number)]?.hash,
    chain_getHeader: ([block]) => findBlock(block).header,
    chain_getBlock: ([block]) => ({
      block: { header: findBlock(block).header, extrinsics: findBlock(block).extrinsics },
    }),
    state_getStorage([key, block]) {
      if (Number(findBlock(block).header.number) < faults.firstStateBlock)
        throw new Error(`Client error: UnknownBlock: State already discarded for ${block}`);
      return findBlock(block).state.get(key);
    },
    state_getStorageHash: () => ZERO_HASH,
    state_getKeysPaged: ([prefix, count, start, block]) =>
      [...findBlock(block).state.keys()]
        .filter((key) => key.startsWith(prefix) && key > (start ?? ""))
        .sort()
        .slice(0, count),
    state_queryStorageAt: ([keys, block]) => [
      { block, changes: keys.map((key) => [key, findBlock(block).state.get(key) ?? null]) },
    ],
    state_call: ([name, args]) => toHex(runtimeCalls[name](args)),
    author_submitExtrinsic: ([encoded], socket) => submitExtrinsic(encoded, socket),
  };

  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  server.on("connection", (socket) =>
    socket.on("message", (data) => {
      const { id, method, params } = JSON.parse(data);
      methods.push(method);
      const reply = (body) => socket.isMuted || socket.send(JSON.stringify({ jsonrpc: "2.0", id, ...body }));
      try {
        if (!faults.isUnresponsive) reply({ result: rpc[method](params, socket) ?? null });
      } catch (error) {
        reply({ error: { code: -32603, message: `${method}: ${error.message}` } });
      }
    }),
  );
  await once(server, "listening");
  const disconnect = () => {
    for (const socket of server.clients) socket.terminate();
  };
  const stop = () => {
    disconnect();
    server.close();
  };
  onTestFinished(stop);

  function deregister(hotkey) {
    put("Uids", [NETUID, hotkey], undefined);
    put("Commitments.CommitmentOf", [NETUID, hotkey], undefined);
    return hotkeys.indexOf(hotkey);
  }

  function register(hotkey, uid = hotkeys.length) {
    hotkeys[uid] = hotkey;
    put("Uids", [NETUID, hotkey], uid);
    setUidValue("LastUpdate", uid, BigInt(blocks.length));
    setUidValue("ValidatorPermit", uid, true);
    put("BlockAtRegistration", [NETUID, uid], BigInt(blocks.length));
    for (const validatorUid of hotkeys.keys()) {
      const pairs = get("Weights", validatorUid).map(([targetUid, weight]) => [
        targetUid,
        targetUid === uid ? 0 : weight,
      ]);
      put("Weights", [NETUID, validatorUid], pairs);
    }
  }

  function swapHotkey(hotkey, successor) {
    const uid = get("Uids", hotkey);
    hotkeys[uid] = successor;
    put("Uids", [NETUID, hotkey], undefined);
    put("Uids", [NETUID, successor], uid);
    if (get("SubnetOwnerHotkey") === hotkey) set("SubnetOwnerHotkey", successor);
  }

  set("NetworksAdded", true);
  set("MinAllowedWeights", 1);
  set("WeightsVersionKey", 5n);
  set("WeightsSetRateLimit", 0n);
  set("CommitRevealWeightsEnabled", false);
  sealBlock();
  put("System.BlockHash", [0], blocks[0].hash);
  sealBlock();

  return {
    url: `ws://127.0.0.1:${server.address().port}`,
    walletsDirectory,
    calls,
    methods,
    faults,
    get,
    set,
    put,
    register,
    deregister,
    swapHotkey,
    disconnect,
    stop,
    getBestBlockNumber: () => blocks.length - 1,
    advance(count = 1) {
      for (let index = 0; index < count; index++) sealBlock();
    },
    holdFinality(isHeld) {
      isFinalityHeld = isHeld;
      finalizeBlocks();
    },
  };
}

/** Writes a btcli hotkey file into the node's wallet directory, and returns its address. */
export function writeHotkey(node, name) {
  const seed = hash("sha256", name, "buffer");
  const { publicKey } = sr25519CreateDerive(seed)("");
  const ss58Address = account.dec(publicKey);
  mkdirSync(join(node.walletsDirectory, "default/hotkeys"), { recursive: true });
  writeFileSync(
    join(node.walletsDirectory, "default/hotkeys", name),
    JSON.stringify({ secretSeed: toHex(seed), ss58Address }),
  );
  return ss58Address;
}
