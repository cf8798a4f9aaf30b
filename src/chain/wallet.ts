import { createReadStream, existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../base/faults.ts";
import type { Signer, Wallet } from "./chain.ts";
import { decryptKeyfile } from "./keyfile-encryption.ts";
import { createEd25519Signer, createSr25519Signer } from "./signature.ts";

const MAX_KEYFILE_BYTES = 64 << 10;

/** The SDK's `cryptoType` values. */
const SCHEMES = ["ed25519", "sr25519"];

const createHexSchema = (length: number) =>
  z
    .string()
    .regex(new RegExp(`^(0x)?[0-9a-fA-F]{${2 * length}}$`))
    .transform((text) => Buffer.from(text.slice(-2 * length), "hex"));

/** The secrets present depend on how the key was generated, so an invalid field is ignored. */
const KEYFILE = z.object({
  ss58Address: z.string().nullish(),
  /** Old btcli releases wrote this key with a leading space. */
  " ss58Address": z.string().nullish(),
  cryptoType: z.union([z.number(), z.string()]).nullish(),
  secretSeed: createHexSchema(32).optional().catch(undefined),
  secretPhrase: z.string().optional().catch(undefined),
  privateKey: createHexSchema(64).or(createHexSchema(32)).optional().catch(undefined),
});
type Keyfile = z.output<typeof KEYFILE>;

/** Reads a btcli hotkey file. No error message or `cause` contains the file's content. */
export async function readWallet({ name = "default", hotkey = "default", path }: Wallet): Promise<Signer> {
  const walletsDirectory = (path ?? "~/.bittensor/wallets").replace(/^~(?=$|\/)/, homedir);
  const keyfilePath = join(walletsDirectory, name, "hotkeys", hotkey);
  if (!existsSync(keyfilePath))
    throw new InputError(`hotkey file ${keyfilePath} does not exist; select one with the --wallet.* flags`);
  const bytes = Buffer.concat(await createReadStream(keyfilePath, { end: MAX_KEYFILE_BYTES }).toArray());
  const keyfile =
    bytes.length <= MAX_KEYFILE_BYTES &&
    parseKeyfile(new TextDecoder().decode(await decryptKeyfile(bytes, keyfilePath)));
  if (!keyfile)
    throw new InputError(
      `${keyfilePath} is not a btcli hotkey file: JSON, a hex key or a phrase, in UTF-8, of at most 64 KiB`,
    );

  const scheme = SCHEMES[Number(keyfile.cryptoType ?? 1)];
  if (!scheme)
    throw new InputError(`${keyfilePath} has an unsupported cryptoType; expected 0 (ed25519) or 1 (sr25519)`);
  const signers = await createCandidateSigners(keyfile);
  if (signers.length === 0)
    throw new InputError(`${keyfilePath} contains no usable secret key in secretSeed, secretPhrase or privateKey`);
  // As in the SDK, the stored address overrides `cryptoType`, which old files omit or mislabel.
  const address = keyfile.ss58Address ?? keyfile[" ss58Address"];
  const signer = signers.find((candidate) => (address ? candidate.address === address : candidate.scheme === scheme));
  if (!signer)
    throw new InputError(
      `the secret key in ${keyfilePath} does not match its ${address ? "ss58Address" : "cryptoType"}`,
    );
  return signer;
}

/** The oldest wallets contain only a hex key or a phrase. */
function parseKeyfile(text: string): Keyfile | undefined {
  const secret = text.trim();
  if (/^(0x)?([0-9a-fA-F]{64}){1,2}$/.test(secret)) return KEYFILE.parse({ privateKey: secret });
  if (/^[a-z]+(\s+[a-z]+){11,23}$/.test(secret)) return { secretPhrase: secret.replace(/\s+/g, " ") };
  return KEYFILE.safeParse(tryOrUndefined(() => JSON.parse(text))).data;
}

/** A signer for each secret in each scheme, in order of preference. */
async function createCandidateSigners({ secretSeed, secretPhrase, privateKey }: Keyfile): Promise<Signer[]> {
  const seed = secretSeed ?? (secretPhrase ? await deriveSeed(secretPhrase) : undefined);
  // A 64-byte sr25519 key may use either of Schnorrkel's two encodings. The SDK's is the canonical one.
  const sr25519Secrets = [seed, privateKey?.length === 64 ? multiplyByCofactor(privateKey) : undefined, privateKey];
  return [
    ...sr25519Secrets.map((secret) => secret && tryOrUndefined(() => createSr25519Signer(secret))),
    ...[seed, privateKey?.subarray(0, 32)].map((secret) => secret && createEd25519Signer(secret)),
  ].filter((signer) => signer !== undefined);
}

async function deriveSeed(phrase: string): Promise<Uint8Array | undefined> {
  const { mnemonicToMiniSecret } = await import("@polkadot-labs/hdkd-helpers");
  return tryOrUndefined(() => mnemonicToMiniSecret(phrase.trim()));
}

function multiplyByCofactor(key: Uint8Array): Uint8Array {
  return key.map((byte, index) => (index < 32 ? (byte << 3) | ((key[index - 1] ?? 0) >> 5) : byte));
}

/** Discards the error, whose message may contain a secret. */
function tryOrUndefined<Result>(operation: () => Result): Result | undefined {
  try {
    return operation();
  } catch {
    return undefined;
  }
}
