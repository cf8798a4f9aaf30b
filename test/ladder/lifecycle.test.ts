import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ENTRY_STATUSES, hasSubmissionLeft } from "../../src/ladder/entry.ts";
import { transitionEntry } from "../../src/ladder/lifecycle.ts";

const STATES = {
  none: undefined,
  ...Object.fromEntries(
    ["queued", "crowned", "duelled", "void", "vacated", "missing", "refused", "duplicate", "held"].map((status) => [
      `${status} spent`,
      { status, spent: true },
    ]),
  ),
  ...Object.fromEntries(
    ["set-aside", "held", "missing", "refused", "duplicate"].map((status) => [
      `${status} unspent`,
      { status, spent: false },
    ]),
  ),
};

const NO_REFUND = { isSameRevision: false, isOriginalDeferredForHotkey: false, wasOvertakenDuringFault: false };
const mapStates = (stateNames, expected) => Object.fromEntries(stateNames.map((name) => [name, expected]));
const COMMITTABLE = ["none", "missing spent", "missing unspent", "refused unspent"];
const PENDING = ["queued spent", "set-aside unspent"];

/** Each event, with its result in every state where it has an effect. */
const TRANSITIONS = [
  [
    { type: "committed", isLate: false, hasSubmissionLeft: true },
    { ...mapStates(COMMITTABLE, "new queued spent"), "set-aside unspent": "queued spent" },
  ],
  [
    { type: "committed", isLate: true, hasSubmissionLeft: true },
    { ...mapStates(COMMITTABLE, "new refused unspent"), "set-aside unspent": "queued spent" },
  ],
  [{ type: "committed", isLate: false, hasSubmissionLeft: false }, { none: "new refused unspent" }],
  [{ type: "committed", isLate: true, hasSubmissionLeft: false }, { none: "new refused unspent" }],
  [{ type: "requeued", hasSubmissionLeft: true }, { "set-aside unspent": "queued spent" }],
  [{ type: "requeued", hasSubmissionLeft: false }, {}],
  [{ type: "duplicate-detected", ...NO_REFUND }, mapStates(PENDING, "duplicate spent")],
  ...Object.keys(NO_REFUND).map((condition) => [
    { type: "duplicate-detected", ...NO_REFUND, [condition]: true },
    mapStates(PENDING, "duplicate unspent"),
  ]),
  [{ type: "admission-refused" }, { "queued spent": "refused spent", "set-aside unspent": "refused unspent" }],
  [{ type: "not-found" }, { "queued spent": "missing spent", "set-aside unspent": "missing unspent" }],
  [{ type: "readmitted" }, { "refused spent": "queued spent" }],
  [{ type: "held", hasRefundLeft: true }, mapStates(PENDING, "held unspent")],
  [
    { type: "held", hasRefundLeft: false },
    { "queued spent": "held spent", "set-aside unspent": "held unspent" },
  ],
  [{ type: "approved", hasSubmissionLeft: true }, mapStates(["held spent", "held unspent"], "queued spent")],
  [{ type: "approved", hasSubmissionLeft: false }, { "held spent": "queued spent" }],
  [{ type: "rejected" }, mapStates(["held spent", "held unspent"], "refused spent")],
  [{ type: "fault-limit-reached" }, { "queued spent": "set-aside unspent" }],
  [{ type: "challenge-finished", outcome: "won" }, { "queued spent": "crowned spent" }],
  [{ type: "challenge-finished", outcome: "lost" }, { "queued spent": "duelled spent" }],
  [{ type: "challenge-finished", outcome: "void" }, { "queued spent": "void spent" }],
  [{ type: "challenge-finished", outcome: "genesis-forfeit" }, { "queued spent": "refused spent" }],
  [{ type: "vacated" }, { "crowned spent": "vacated spent" }],
];

test.each(TRANSITIONS)("%j has exactly the listed transitions", (event, expected) => {
  const actual = {};
  for (const [name, state] of Object.entries(STATES)) {
    const next = transitionEntry(state, event);
    if (next) actual[name] = `${next.isNewEntry ? "new " : ""}${next.status} ${next.spent ? "spent" : "unspent"}`;
    if (state) expect(transitionEntry({ ...state, spent: Number(state.spent) }, event)).toEqual(next);
  }
  expect(actual).toEqual(expected);
});

test("random event sequences reach only the listed states, and queue no entry beyond submissions_per_hotkey", async () => {
  const commit = fc.constant(TRANSITIONS[0][0]);
  const step = fc.tuple(fc.nat(3), fc.oneof(commit, fc.constantFrom(...TRANSITIONS.map(([event]) => event))));
  const reachedStatuses = new Set();
  const property = fc.property(
    fc.integer({ min: 1, max: 3 }),
    fc.array(step, { maxLength: 40, size: "max" }),
    (maxSubmissionCount, steps) => {
      const entries = [];
      for (const [commitmentId, event] of steps) {
        const previous = entries.findLast((entry) => entry.commitmentId === commitmentId);
        const isBelowLimit = hasSubmissionLeft({ submissions_per_hotkey: maxSubmissionCount }, entries);
        const next = transitionEntry(previous && Object.freeze({ ...previous }), {
          ...event,
          hasSubmissionLeft: isBelowLimit,
        });
        if (!next) continue;
        const { status, spent, isNewEntry } = next;
        reachedStatuses.add(status);
        expect(STATES).toHaveProperty([`${status} ${spent ? "spent" : "unspent"}`]);
        // A played entry is never played again, and a duplicate is final.
        expect(["duelled", "void", "vacated", "duplicate"]).not.toContain(previous?.status);
        if (previous?.status === "crowned") expect(status).toBe("vacated");
        if (status === "queued" && (isNewEntry || !previous.spent)) expect(isBelowLimit).toBe(true);
        if (isNewEntry) entries.push({ commitmentId, status, spent });
        else Object.assign(previous, { status, spent });
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
  expect(reachedStatuses).toEqual(new Set(ENTRY_STATUSES));
});
