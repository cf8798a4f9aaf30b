import { z } from "zod";
import { InputError } from "../../base/faults.ts";
import { parseInput } from "../../base/schema.ts";

/** The reviewer's connection settings. Contains `apiKey`: never put it in a job, a log or a result. */
export interface Reviewer {
  protocol: "anthropic" | "bedrock" | "openai-compatible";
  baseUrl: string;
  model: string;
  apiKey?: string;
  /** The maximum number of entry bytes in one request. */
  maxRequestBytes: number;
}

export type Environment = Record<string, string | undefined>;

const LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"];

const variablesSchema = z.strictObject({
  FML_REVIEW_BACKEND: z.enum(["claude-code", "codex", "api"]).optional(),
  FML_REVIEW_BASE_URL: z
    .url({ protocol: /^https?$/, abort: true })
    .refine(
      (url) => /^https:/i.test(url) || LOOPBACK_HOSTS.includes(new URL(url).hostname),
      "use HTTPS, except on loopback",
    )
    .optional(),
  FML_REVIEW_MODEL: z.string().optional(),
  FML_REVIEW_API_KEY: z.string().optional(),
  FML_REVIEW_PROVIDER: z.enum(["anthropic", "bedrock"]).optional(),
  FML_REVIEW_AWS_REGION: z.string().optional(),
  FML_REVIEW_REQUEST_BYTES: z.coerce.number().int().min(8000).default(300_000),
  FML_REVIEW_SKIP: z.stringbool().default(false),
});

/** Every environment variable that configures review, including the fallback API keys. */
export const REVIEW_VARIABLES = [
  ...Object.keys(variablesSchema.shape),
  "FML_TRAJECTORY_SHA256",
  "ANTHROPIC_API_KEY",
  "CODEX_API_KEY",
  "OPENAI_API_KEY",
  "AWS_BEARER_TOKEN_BEDROCK",
  "AWS_REGION",
];

function parseReviewVariables(env: Environment) {
  // Harbor passes an unset variable as an empty one.
  const definedVariables = Object.entries(env)
    .map(([name, value]) => [name, value?.trim()] as const)
    .filter(([name, value]) => name.startsWith("FML_REVIEW_") && value);
  return parseInput(variablesSchema, Object.fromEntries(definedVariables), "the environment");
}

export function isReviewSkipped(env: Environment): boolean {
  return parseReviewVariables(env).FML_REVIEW_SKIP;
}

/**
 * Returns the reviewer that the `FML_REVIEW_*` variables configure, if any. A vendor API key alone configures none: it
 * may be set for another program, and review sends entrants' code to a third party. A vendor key is sent only to a
 * server of that vendor's protocol.
 */
export function getConfiguredReviewer(env: Environment = process.env): Reviewer | undefined {
  const {
    FML_REVIEW_BACKEND: backend,
    FML_REVIEW_BASE_URL: url,
    FML_REVIEW_MODEL: model,
    FML_REVIEW_API_KEY: key,
    FML_REVIEW_PROVIDER: provider,
    FML_REVIEW_AWS_REGION: awsRegion,
    FML_REVIEW_REQUEST_BYTES: maxRequestBytes,
    FML_REVIEW_SKIP: skip,
  } = parseReviewVariables(env);
  if (skip || !(backend || url || model || key || provider)) return undefined;
  const requireApiKey = (...fallbackVariables: string[]) => {
    const resolvedKey = key ?? fallbackVariables.map((name) => env[name]?.trim()).find(Boolean);
    if (!resolvedKey)
      throw new InputError(
        `the reviewer requires an API key: set FML_REVIEW_API_KEY or ${fallbackVariables.join(" or ")}`,
      );
    return resolvedKey;
  };

  if (backend === "codex" || (url && backend !== "claude-code")) {
    if (!model) throw new InputError("an OpenAI-compatible reviewer requires a model name: set FML_REVIEW_MODEL");
    const apiKey = backend === "codex" ? requireApiKey("CODEX_API_KEY", "OPENAI_API_KEY") : key;
    const baseUrl = url?.replace(/\/chat\/completions\/?$/, "") ?? "https://api.openai.com/v1";
    return { protocol: "openai-compatible", baseUrl, model, apiKey, maxRequestBytes };
  }
  if (provider === "bedrock") {
    const region = awsRegion || env.AWS_REGION || "us-east-1";
    if (!/^[a-z0-9-]+$/.test(region))
      throw new InputError(`"${region}" is not an AWS region; set FML_REVIEW_AWS_REGION to a region such as us-east-1`);
    return {
      protocol: "bedrock",
      baseUrl: url ?? `https://bedrock-runtime.${region}.amazonaws.com`,
      model: model ?? `${region.startsWith("us-") ? "us." : ""}anthropic.claude-opus-5-5`,
      apiKey: requireApiKey("AWS_BEARER_TOKEN_BEDROCK"),
      maxRequestBytes,
    };
  }
  return {
    protocol: "anthropic",
    baseUrl: url ?? "https://api.anthropic.com/v1",
    model: model ?? "claude-opus-5-5",
    apiKey: requireApiKey("ANTHROPIC_API_KEY"),
    maxRequestBytes,
  };
}
