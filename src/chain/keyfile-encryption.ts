// Decrypts btcli hotkey files. The salts and iteration counts are fixed by the formats.
import { argon2, createDecipheriv, createHmac, pbkdf2 } from "node:crypto";
import { promisify } from "node:util";
import { InputError } from "../base/faults.ts";

/** Returns undefined if authentication fails. */
type Decrypt = (bytes: Buffer, password: string) => Promise<Buffer | undefined>;

const FERNET_SALT = "Iguesscyborgslikemyselfhaveatendencytobeparanoidaboutourorigins";

const deriveKey = promisify(pbkdf2);

/** After the header line, the hex encoding of three hex lines: the salt, the HMAC and the ciphertext. */
const decryptAnsibleVault: Decrypt = async (bytes, password) => {
  const body = Buffer.from(bytes.subarray(bytes.indexOf("\n")).toString().replace(/\s/g, ""), "hex").toString();
  const [salt, hmac, ciphertext] = body.split("\n").map((line) => Buffer.from(line, "hex"));
  if (!salt || !hmac || !ciphertext) return undefined;
  const key = await deriveKey(password, salt, 10_000, 80, "sha256");
  if (!createHmac("sha256", key.subarray(32, 64)).update(ciphertext).digest().equals(hmac)) return undefined;
  const padded = createDecipheriv("aes-256-ctr", key.subarray(0, 32), key.subarray(64)).update(ciphertext);
  return padded.subarray(0, -padded.at(-1)!);
};

/** In base64url: 9 bytes of version and timestamp, a 16-byte IV, the ciphertext and a 32-byte HMAC. */
const decryptFernet: Decrypt = async (bytes, password) => {
  const token = Buffer.from(bytes.toString(), "base64url");
  const key = await deriveKey(password, FERNET_SALT, 10_000_000, 32, "sha256");
  const hmac = createHmac("sha256", key.subarray(0, 16)).update(token.subarray(0, -32)).digest();
  if (!hmac.equals(token.subarray(-32))) return undefined;
  const decipher = createDecipheriv("aes-128-cbc", key.subarray(16), token.subarray(9, 25));
  return Buffer.concat([decipher.update(token.subarray(25, -32)), decipher.final()]);
};

/** After the prefix, a 24-byte nonce and a secretbox, under libsodium's "sensitive" Argon2i parameters. */
const decryptNacl: Decrypt = async (bytes, password) => {
  const { xsalsa20poly1305 } = await import("@noble/ciphers/salsa.js");
  const nonce = Buffer.from("137183dff15a09bc9c90b5518739e9b1", "hex");
  const parameters = { message: password, nonce, parallelism: 1, tagLength: 32, memory: 512 << 10, passes: 8 };
  const key = await promisify(argon2)("argon2i", parameters);
  try {
    return Buffer.from(xsalsa20poly1305(key, bytes.subarray(5, 29)).decrypt(bytes.subarray(29)));
  } catch {
    return undefined;
  }
};

const DECRYPTORS: [prefix: string, decrypt: Decrypt][] = [
  ["$NACL", decryptNacl],
  ["$ANSIBLE_VAULT", decryptAnsibleVault],
  ["gAAAAA", decryptFernet],
];

/** Decrypts with the password in `BT_WALLET_PASSWORD`. Returns `bytes` if they are not encrypted. */
export async function decryptKeyfile(bytes: Buffer, keyfilePath: string): Promise<Buffer> {
  const decrypt = DECRYPTORS.find(([prefix]) => bytes.indexOf(prefix) === 0)?.[1];
  if (!decrypt) return bytes;
  const password = process.env.BT_WALLET_PASSWORD;
  if (!password) throw new InputError(`${keyfilePath} is encrypted; set BT_WALLET_PASSWORD to its password`);
  const plaintext = await decrypt(bytes, password);
  if (plaintext) return plaintext;
  throw new InputError(`cannot decrypt ${keyfilePath}: BT_WALLET_PASSWORD is wrong, or the file is corrupt`);
}
