import { z } from "zod";
import { InputError } from "../../base/faults.ts";
import { computeFileSha256 } from "../../base/hash.ts";
import { parseInput } from "../../base/schema.ts";
import { readUserJson } from "../../base/text.ts";
import { MANIFEST, type Manifest } from "../../policy/architecture.ts";
import type { VectorHost, VectorSettings } from "./settings.ts";

const MAX_MANIFEST_BYTES = 16 * 2 ** 20;
const manifestSchema = z.record(z.string(), z.object({ dtype: z.literal("F32"), shape: z.array(z.int().min(0)) }));

/** Returns the manifest of tensors that `settings` requires of an entry. */
export async function loadManifest(settings: VectorSettings, host: VectorHost): Promise<Manifest> {
  if (settings.benchmark === "tabletop") return MANIFEST;
  const path = host.manifest;
  if (!path)
    throw new InputError(`benchmark "robotwin" requires vector.manifest: the path of ${settings.architecture}.json`);
  const manifestJson = await readUserJson(path, MAX_MANIFEST_BYTES);
  const digest = await computeFileSha256(path);
  if (digest !== settings.tensors_sha256) {
    throw new InputError(`${path} hashes to ${digest}, but vector.tensors_sha256 is ${settings.tensors_sha256}`);
  }
  return parseInput(manifestSchema, manifestJson, path);
}
