import { inspect } from "node:util";
import { sr25519CreateDerive } from "@polkadot-labs/hdkd";
import { DEV_MINI_SECRET, DEV_PHRASE, ed25519, ss58Address } from "@polkadot-labs/hdkd-helpers";
import { secretFromSeed } from "@scure/sr25519";
import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { decodeAddress, encodeAddress, isAddress } from "../../src/chain/address.ts";
import { createEd25519Signer, createSr25519Signer, verifySignature } from "../../src/chain/signature.ts";
import { readWallet } from "../../src/chain/wallet.ts";
import { createTestDirectory } from "../support/index.ts";

/** The address of Substrate's well-known development phrase. */
const ADDRESS = "5DfhGyQdFobKM8NsWvEeAKk5EQQgYe9AydgJ7rMB6E1EqRzV";
const seed = Buffer.from(DEV_MINI_SECRET.slice(-64), "hex");
const secretSeed = `0x${seed.toString("hex")}`;
const expandedKey = Buffer.from(secretFromSeed(seed));
const scalar = BigInt(`0x${Buffer.from(expandedKey.subarray(0, 32)).reverse().toString("hex")}`) / 8n;
const canonicalKey = Buffer.concat([
  Buffer.from(scalar.toString(16).padStart(64, "0"), "hex").reverse(),
  expandedKey.subarray(32),
]);

function readKeyfile(content) {
  const text = typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content);
  return readWallet({ path: createTestDirectory({ "cold/hotkeys/hot": text }), name: "cold", hotkey: "hot" });
}

test.for([
  ["a seed", { secretSeed, secretPhrase: null, ss58Address: ADDRESS }],
  ["a seed without 0x or an address", { secretSeed: secretSeed.slice(2) }],
  ["a phrase", { secretSeed: null, secretPhrase: DEV_PHRASE, ss58Address: ADDRESS }],
  ["an expanded private key", { privateKey: `0x${expandedKey.toString("hex")}`, ss58Address: ADDRESS }],
  ["a canonical private key", { privateKey: `0x${canonicalKey.toString("hex")}`, ss58Address: ADDRESS }],
  ["a canonical private key and no address", { privateKey: canonicalKey.toString("hex") }],
  ["a mislabelled cryptoType", { secretSeed, cryptoType: 0, ss58Address: ADDRESS }],
  ["a bare seed", `${secretSeed}\n`],
  ["a bare private key", canonicalKey.toString("hex")],
  ["a bare phrase", `${DEV_PHRASE}\r\n`],
  ["a byte-order mark and CRLF", `\uFEFF{\r\n"secretSeed": "${secretSeed}"\r\n}\r\n`],
])("reads a hotkey file with %s", async ([, content]) => {
  const signer = await readKeyfile(content);
  expect(signer.address).toBe(ADDRESS);
  expect(verifySignature(ADDRESS, seed, signer.sign(seed))).toBe(true);
  expect(inspect(signer, { showHidden: true, depth: 9 }) + JSON.stringify(signer)).not.toMatch(/Buffer|Array|fac79/);
});

test("an sr25519 signature is byte-identical to the one that format version 1 made", () => {
  const message = Buffer.from("a record");
  const expected = Buffer.from(
    "9edcf9ba744c7232b31b33415bace7937c80afd91aed65eb71bc7e33f1bb2771" +
      "f573578135277706ed8b1f216cd5ac873502724465fd4ae132c1781dfdea4f85",
    "hex",
  );
  expect(Buffer.from(createSr25519Signer(seed).sign(message))).toEqual(expected);
  expect(verifySignature(ADDRESS, message, expected)).toBe(true);
});

const ed25519Address = ss58Address(ed25519.getPublicKey(seed));

test.for([
  ["a seed and an address", { secretSeed, ss58Address: ed25519Address }],
  ["a leading space in the address key", { secretSeed, " ss58Address": ed25519Address }],
  ["cryptoType and no address", { secretSeed, cryptoType: 0 }],
  ["only a 32-byte private key", { privateKey: secretSeed, cryptoType: 0 }],
  ["only a 64-byte private key", { privateKey: secretSeed + "00".repeat(32), ss58Address: ed25519Address }],
])("reads an Ed25519 hotkey file with %s", async ([, content]) => {
  expect(await readKeyfile(content)).toMatchObject({ address: ed25519Address, scheme: "ed25519" });
});

// `DEV_PHRASE`, encrypted by ansible-core and by Python's cryptography package.
const PASSWORD = "pässword";
const ANSIBLE_VAULT_KEYFILE = `$ANSIBLE_VAULT;1.1;AES256
65306164643935363164326265353566343264643332333533633839373137336461653639383932
6535323363356435663033336232396365356561666262350a353262383363643132666464376638
33663331346433336130343135663661326636343161623935383036393462323834353438333136
3866373066653436360a633038626132303136656561623032393139346563366264316465303636
34336364323633663362646364333538383431303937333734316436653762633266316532343561
35656338366532333161616431643839656433383964633337366661623633643933393663303336
36653130333063313461656264383433373738633062363363643362333737386561303639633464
35383433636364396636
`;
const FERNET_KEYFILE =
  "gAAAAAAAAAAAE218F8cvcK36dR3CF95dszsvj79vnlwkRJ9EMPLefcRHtljgklVFygAm__e112uCHQr0IECYLPU-6U5XsYCjuDOYTyL-VGV3_KKwd_Qv2xbP3kuNcl2hoLcYrdNp4LBGrnN3ILsXxdondWPd7XvskZQATrgtkb_s_xVe0K0G1Q0=";

/** Written by PyNaCl. */
const NACL_KEYFILE = Buffer.from(
  "JE5BQ0w7fUvXh0I1ro19Yy/cqyfJDKtcj+tL8zj1R4Ese5o81Tz7PDFYgFVABLKBrUmtxALEChzxFeAQr4wpKJcbZUyIcBKCwvJ78njmfFNi0N1NSqLBgNxOA+6aSgKY6piunKAuR3gFj9drWCbhnB+T",
  "base64",
);

function readEncryptedKeyfile(content, password) {
  vi.stubEnv("BT_WALLET_PASSWORD", password);
  onTestFinished(() => vi.unstubAllEnvs());
  return readKeyfile(content);
}

test.for([
  ["Ansible Vault", ANSIBLE_VAULT_KEYFILE],
  ["Fernet", FERNET_KEYFILE],
  ["NaCl", NACL_KEYFILE],
])("decrypts a hotkey file in the %s format", async ([, content]) => {
  await expect(readEncryptedKeyfile(content, undefined)).rejects.toThrow("set BT_WALLET_PASSWORD");
  expect((await readEncryptedKeyfile(content, PASSWORD)).address).toBe(ADDRESS);
});

test("rejects a wrong password and a truncated encrypted file", async () => {
  await expect(readEncryptedKeyfile(ANSIBLE_VAULT_KEYFILE, "wrong")).rejects.toThrow("BT_WALLET_PASSWORD is wrong");
  await expect(readEncryptedKeyfile(ANSIBLE_VAULT_KEYFILE.slice(0, 60), PASSWORD)).rejects.toThrow("is corrupt");
});

test.for([
  [`{"secretSeed": ${secretSeed}}`, /not a btcli hotkey file/],
  [{ secretSeed, cryptoType: 4 }, /unsupported cryptoType/],
  [{ secretSeed, " ss58Address": encodeAddress(seed) }, /does not match its ss58Address/],
  [JSON.stringify({ secretSeed }).padEnd(70_000), /at most 64 KiB/],
  [{ ss58Address: ADDRESS }, /no usable secret key/],
  [{ secretPhrase: `${DEV_PHRASE} curtainz` }, /no usable secret key/],
  [{ secretSeed, ss58Address: encodeAddress(seed) }, /does not match its ss58Address/],
])("rejects invalid hotkey file %# without quoting its content", async ([content, message]) => {
  const error = await readKeyfile(content).catch((error) => error);
  expect(error).toMatchObject({ name: "InputError", message: expect.stringMatching(message) });
  expect(inspect(error)).not.toMatch(/fac79|bottom|curtain/);
});

test("addresses match Substrate's encoding, and malformed ones are rejected", async () => {
  await fc.assert(
    fc.property(fc.uint8Array({ minLength: 32, maxLength: 32 }), (key) => {
      expect(encodeAddress(key)).toBe(ss58Address(key));
      expect(decodeAddress(encodeAddress(key))).toEqual(key);
    }),
    { seed: 1 },
  );
  expect(["", "alice", ADDRESS.replace("D", "E"), `${ADDRESS} `].filter(isAddress)).toEqual([]);
});

test("verifies another library's signatures, and rejects corrupt ones", () => {
  const message = Buffer.from("a record");
  expect(verifySignature(ADDRESS, message, sr25519CreateDerive(seed)("").sign(message))).toBe(true);
  for (const { address, sign } of [createSr25519Signer(seed), createEd25519Signer(seed)]) {
    const signature = sign(message);
    for (const corruptIndex of [0, 1, 31, 32, 63]) {
      const corruptSignature = signature.map((byte, index) => (index === corruptIndex ? byte ^ 0x80 : byte));
      expect(verifySignature(address, message, corruptSignature)).toBe(false);
    }
    expect(verifySignature(address, message, signature.slice(1))).toBe(false);
    expect(verifySignature("nobody", message, signature)).toBe(false);
  }
});
