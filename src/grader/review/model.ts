import { generateText, type LanguageModel, NoObjectGeneratedError, NoOutputGeneratedError, Output } from "ai";
import { z } from "zod";
import { getErrorMessage, HarnessFault } from "../../base/faults.ts";
import { CHECK_NAMES, mapChecks } from "./checks.ts";
import { POLICY } from "./policy.ts";
import type { Reviewer } from "./settings.ts";

const responseSchema = z.strictObject({
  decision: z.enum(["pass", "fail", "incomplete"]),
  checks: z.strictObject(mapChecks(() => z.boolean().nullable())),
  reasons: z.strictObject(mapChecks(() => z.string())),
  citations: z.strictObject(mapChecks(() => z.array(z.string()))),
});

export type ReviewerResponse = z.infer<typeof responseSchema>;

const MAX_ATTEMPTS = 3;
const REQUEST_TIMEOUT_MS = 600_000;

// The SDK prints warnings to stderr, which would corrupt a validator's JSON Lines log.
globalThis.AI_SDK_LOG_WARNINGS = false;

/** Returns a valid response or throws `HarnessFault`. The SDK retries outages; this loop retries invalid responses. */
export async function requestReview(request: {
  reviewer: Reviewer;
  prompt: string;
  citablePaths: Set<string>;
  signal?: AbortSignal;
}): Promise<ReviewerResponse> {
  const { reviewer, prompt, citablePaths, signal } = request;
  const model = await createLanguageModel(reviewer);
  let problem: string | undefined;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    try {
      const { output } = await generateText({
        model,
        instructions: POLICY,
        prompt: problem ? `${prompt}\nYour last reply was unusable: ${problem}.` : prompt,
        output: Output.object({ name: "review", schema: responseSchema }),
        // Anthropic's protocol requires a maximum; other servers apply their own, and reject a value above it.
        maxOutputTokens: reviewer.protocol === "openai-compatible" ? undefined : 16_000,
        abortSignal: signal,
        timeout: REQUEST_TIMEOUT_MS,
      });
      problem = findInconsistency(output, citablePaths);
      if (!problem) return output;
    } catch (error) {
      signal?.throwIfAborted();
      if (!NoObjectGeneratedError.isInstance(error) && !NoOutputGeneratedError.isInstance(error)) {
        const cause = reviewer.apiKey
          ? getErrorMessage(error).replaceAll(reviewer.apiKey, "[key]")
          : getErrorMessage(error);
        throw new HarnessFault(`the reviewer did not answer: ${cause.slice(0, 500)}`);
      }
      problem = "it was not the JSON object asked for";
    }
  }
  throw new HarnessFault(`the reviewer's reply was incoherent ${MAX_ATTEMPTS} times: ${problem}`);
}

function findInconsistency(
  { decision, checks, reasons, citations }: ReviewerResponse,
  citablePaths: Set<string>,
): string | undefined {
  const verdicts = Object.values(checks);
  const impliedDecision = verdicts.includes(false) ? "fail" : verdicts.includes(null) ? "incomplete" : "pass";
  if (decision !== impliedDecision) return `its decision was "${decision}" but its checks say "${impliedDecision}"`;
  for (const check of CHECK_NAMES) {
    if (!reasons[check].trim()) return `${check} had no reason`;
    if (!citations[check].length) return `${check} had no citation`;
    if (!citations[check].every((path) => citablePaths.has(path))) return `${check} cited a path that no block has`;
  }
  return undefined;
}

/** Always passes `baseURL` and `apiKey`, so the SDK never reads them from the environment. */
async function createLanguageModel({ protocol, baseUrl: baseURL, apiKey, model }: Reviewer): Promise<LanguageModel> {
  switch (protocol) {
    case "anthropic":
      return (await import("@ai-sdk/anthropic")).createAnthropic({ baseURL, apiKey })(model);
    case "bedrock":
      return (await import("@ai-sdk/amazon-bedrock")).createAmazonBedrock({ baseURL, apiKey })(model);
    case "openai-compatible": {
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
      return createOpenAICompatible({ name: "reviewer", baseURL, apiKey, supportsStructuredOutputs: true })(model);
    }
  }
}
