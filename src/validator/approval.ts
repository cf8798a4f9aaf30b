// The operator's decisions on entries. A command writes a request file; only the process with the arena's lock applies it.
import { existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { type Config, getArenaPaths } from "../arena/config.ts";
import { InputError } from "../base/faults.ts";
import { writeFileAtomic } from "../base/files/atomic.ts";
import { hasSubmissionLeft, OPERATOR_REJECTION_REASON } from "../ladder/entry.ts";
import { transitionEntry } from "../ladder/lifecycle.ts";
import type { Terms } from "../ladder/terms.ts";
import { formatTimestamp } from "../records/schemas.ts";
import type { CompetitionContext } from "./context.ts";
import { publishState } from "./publishing/publish.ts";
import { vacateKing } from "./queue/king.ts";
import { CompetitionState, openState } from "./state/competition-state.ts";
import type { Entry } from "./state/entries.ts";

export type OperatorAction = "approve" | "reject";

export interface OperatorRequest {
  competition: string;
  id: number;
  action: OperatorAction;
}

/** The file is empty. It is directly in `state/`, so the validator can delete it whichever user created it. */
const REQUEST_FILE_PATTERN = /^request\.(?<competition>.+)\.(?<id>\d+)\.(?<action>approve|reject)$/;

export function getRequestPath(config: Config, { competition, id, action }: OperatorRequest): string {
  return join(getArenaPaths(config.dir).state, `request.${competition}.${id}.${action}`);
}

/** Validates a request and writes its file. `competition` is required only if several have an entry with `id`. */
export async function submitOperatorRequest(
  config: Config,
  { competition, id, action }: Omit<OperatorRequest, "competition"> & { competition?: string | undefined },
): Promise<{ request: OperatorRequest; entry: Entry }> {
  using database = await openState(config, "read");
  const competitions = config.competitions
    .map(({ plugin, terms }) => ({ terms, state: new CompetitionState(database, plugin.rules.name) }))
    .filter(({ state }) => state.competition === (competition ?? state.competition));
  if (competition !== undefined && competitions.length === 0)
    throw new InputError(`this arena does not run ${competition}`);
  const candidates = competitions.filter(({ state }) => state.entries.get(id));
  if (candidates.length === 0) throw new InputError(`${competition ?? "this arena"} has no entry ${id}`);
  if (candidates.length > 1) {
    const names = candidates.map(({ state }) => state.competition).join(" and ");
    throw new InputError(`${names} each have an entry ${id}; choose one with --competition`);
  }
  const { state, terms } = candidates[0]!;
  const request = { competition: state.competition, id, action };
  const problem = findRequestProblem(state, terms, request);
  if (problem) throw new InputError(problem);
  const conflictingPath = getRequestPath(config, { ...request, action: action === "approve" ? "reject" : "approve" });
  if (existsSync(conflictingPath))
    throw new InputError(`the opposite request for entry ${id} is pending; delete ${conflictingPath} to cancel it`);
  await writeFileAtomic(getRequestPath(config, request), "");
  return { request, entry: state.entries.get(id) };
}

/** Applies and deletes the competition's request files. Call it between steps. Repeating a request has no effect. */
export async function applyOperatorRequests(context: CompetitionContext): Promise<void> {
  const { config, state, rulebook, log } = context;
  const requests = (await readdir(getArenaPaths(config.dir).state))
    .map((name) => REQUEST_FILE_PATTERN.exec(name)?.groups)
    .filter((fields) => fields?.competition === state.competition)
    .map((fields) => ({ ...fields, id: Number(fields!.id) }) as OperatorRequest)
    .sort((a, b) => a.id - b.id);
  for (const request of requests) {
    const problem = findRequestProblem(state, rulebook, request);
    if (problem) log.warn({ entry: request.id, action: request.action, reason: problem }, "operator request discarded");
    else await applyRequest(context, request);
    await rm(getRequestPath(config, request), { force: true });
  }
}

async function applyRequest(context: CompetitionContext, { id, action }: OperatorRequest): Promise<void> {
  const { state, rulebook, clock, log } = context;
  const entry = state.entries.get(id);
  if (action === "approve") {
    const approvedAt = formatTimestamp(new Date(clock.nowMs()));
    state.entries.applyEvent(id, createApprovalEvent(state, rulebook, entry), { reason: null, approvedAt });
  } else if (entry.status === "held") {
    state.entries.applyEvent(id, { type: "rejected" }, { reason: OPERATOR_REJECTION_REASON });
  } else {
    await publishState(context, { requireChampions: true });
    await vacateKing(context, entry, OPERATOR_REJECTION_REASON);
  }
  log.info({ entry: id, action }, "operator request applied");
}

type SubmissionLimit = Pick<Terms, "submissions_per_hotkey">;

function findRequestProblem(state: CompetitionState, terms: SubmissionLimit, { id, action }: OperatorRequest) {
  const entry: Entry | undefined = state.entries.get(id);
  if (!entry) return `${state.competition} has no entry ${id}`;
  const statusDescription = `${state.competition} entry ${id} has status "${entry.status}"`;
  if (action === "reject") {
    if (entry.status === "held" || state.row.king === id) return undefined;
    return `${statusDescription}; only a held entry or the current king can be rejected`;
  }
  if (entry.status !== "held") return `${statusDescription}; only a held entry can be approved`;
  if (transitionEntry(entry, createApprovalEvent(state, terms, entry))) return undefined;
  return `entry ${id} cannot be approved: hotkey ${entry.hotkey} has no submission left (submissions_per_hotkey = ${terms.submissions_per_hotkey})`;
}

function createApprovalEvent(state: CompetitionState, terms: SubmissionLimit, entry: Entry) {
  return { type: "approved", hasSubmissionLeft: hasSubmissionLeft(terms, state.entries.listByEntrant(entry)) } as const;
}
