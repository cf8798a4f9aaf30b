import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../../base/faults.ts";
import type { VectorHost } from "../settings.ts";
import { Subprocess } from "./subprocess.ts";

export const AUTHKEY_ENV = "TILTYARD_POLICY_AUTHKEY";

/** Starts Attune's server. `policy_yaml` passes the weights path and the validator's own policy class. */
const ATTUNE_SERVER_ARGUMENTS =
  "-m vector_protocol.serve --manifest {policy_yaml} --address {address} --authkey-env {authkey_env}";
const ATTUNE_POLICY_CLASS = "vector_runtime.policy:VectorPolicy";

export interface PolicyServer {
  subprocess: Subprocess;
  /** A Unix socket, which exists once the server listens. */
  address: string;
  /** Environment variables that a client needs to authenticate. */
  env: Record<string, string>;
}

/** Starts a server for one unit. `directory` must be private and short enough for a Unix socket path. */
export async function startPolicyServer(
  host: VectorHost,
  weightsPath: string,
  directory: string,
): Promise<PolicyServer> {
  const template =
    host.policy_command ?? (host.policy_python && [host.policy_python, ...ATTUNE_SERVER_ARGUMENTS.split(" ")]);
  if (!template) throw new InputError('benchmark "robotwin" requires vector.policy_python or policy_command');
  const address = join(directory, "policy.sock");
  const policyYaml = join(directory, "policy.yaml");
  await writeFile(
    policyYaml,
    JSON.stringify({ api: 1, policy: ATTUNE_POLICY_CLASS, kwargs: { weights: weightsPath } }),
  );
  const placeholders = new Map(
    Object.entries({ weights: weightsPath, address, policy_yaml: policyYaml, authkey_env: AUTHKEY_ENV }),
  );
  const command = template.map((argument) =>
    argument.replace(/\{(\w+)\}/g, (placeholder, name) => placeholders.get(name) ?? placeholder),
  );
  const env = { [AUTHKEY_ENV]: randomBytes(32).toString("hex") };
  return { subprocess: await Subprocess.start(command, { cwd: directory, env }), address, env };
}
