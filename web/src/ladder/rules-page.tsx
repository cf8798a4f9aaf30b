import { sum } from "../../../src/base/sum.ts";
import { MAX_ROUNDS } from "../../../src/ladder/sequential-test.ts";
import type { Rulebook } from "../../../src/ladder/terms.ts";
import { HEAD_PATH, MANIFEST_PATH } from "../../../src/records/layout.ts";
import { AsyncContent, EmptyState } from "../components/fallbacks.tsx";
import { CompetitionHeading, DescriptionList, Panel } from "../components/layout.tsx";
import { getFileUrl, useHead, useManifest } from "../data.ts";
import { formatCount, formatDateTime, formatFixed, formatLabel, formatPercent, formatValue } from "../format.ts";

export function RulesPage({ competition }: { competition: string }) {
  const head = useHead(competition).data;
  const storeUrl = new URL(getFileUrl(competition, ""), document.baseURI).href;
  return (
    <>
      <CompetitionHeading competition={competition} view="Rules" />
      <AsyncContent query={useManifest(competition)}>
        {(manifest) =>
          manifest ? (
            <>
              <div className="two-column">
                <Panel title="The ladder" note="The rules in force now. Each event keeps those it was decided under.">
                  <TermsList rules={manifest.rules} />
                </Panel>
                <Panel title="This competition">
                  <SettingsList settings={manifest.rules.settings as object} />
                </Panel>
              </div>
              <Panel
                title="Check these records"
                note="Keep the signer and the head: with them, a later check also shows that nothing was rewritten."
              >
                <DescriptionList
                  rows={[
                    ["Signer", <code key="signer">{manifest.signer}</code>],
                    head?.hash ? ["Head", <code key="head">{head.hash}</code>] : null,
                    [
                      "Chain",
                      manifest.chain
                        ? [manifest.chain.network, manifest.chain.netuid]
                            .filter((part) => part !== null)
                            .join(", subnet ")
                        : "none",
                    ],
                    ["Hub", manifest.hub ?? "none"],
                    [
                      "Files",
                      [MANIFEST_PATH, HEAD_PATH].map((path) => (
                        <a key={path} className="file-link" href={getFileUrl(competition, path)}>
                          {path}
                        </a>
                      )),
                    ],
                  ]}
                />
                <pre>
                  tiltyard verify {storeUrl} --replay{/^\w+$/.test(manifest.signer) && ` --signer ${manifest.signer}`}
                  {/^\w+$/.test(head?.hash ?? "") && ` --head ${head?.hash}`}
                </pre>
              </Panel>
            </>
          ) : (
            <EmptyState>This store has no manifest.</EmptyState>
          )
        }
      </AsyncContent>
    </>
  );
}

function describeRule({ rule, formula }: Rulebook): string {
  if (rule !== "confirm") return "the margin alone, in one round";
  const test =
    formula === undefined
      ? "The crown needs the margin and enough evidence for a lead of 6 points against none. If the units run out, the margin alone decides."
      : "The crown needs the margin and a statistically significant lead, so an equal challenger wins under 1% of duels. The duel stops early once that is unlikely.";
  return `confirm, formula ${formula ?? 1}: a test after each of at most ${MAX_ROUNDS} rounds. ${test}`;
}

function TermsList({ rules }: { rules: Rulebook }) {
  const splitTotal = sum(rules.split);
  return (
    <DescriptionList
      rows={[
        ["Margin", `${formatFixed(rules.margin, 1)} points over the king`],
        ["Decided by", describeRule(rules)],
        rules.rule === "confirm"
          ? [
              "Unconfirmed",
              "a lead that meets the margin but could still be chance when the test stops; the king stays",
            ]
          : null,
        ["Void", `above ${formatPercent(rules.max_void)} of units`],
        ["Submissions", `${formatCount(rules.submissions_per_hotkey, "entry", "entries")} for each hotkey`],
        ["Share", `${formatPercent(rules.share)} of all weight`],
        ["Split", `${rules.split.map((part) => formatPercent(part / splitTotal)).join(", ")}, newest champion first`],
        ["Closes", rules.closes_at ? formatDateTime(rules.closes_at) : "never"],
      ]}
    />
  );
}

/** Collapses nested settings. For an array of objects, such as the private pool, shows only the length. */
function SettingsList({ settings }: { settings: object }) {
  const isGroup = (value: unknown) => typeof value === "object" && value !== null && !Array.isArray(value);
  const renderValue = (value: unknown) => {
    if (Array.isArray(value) && isGroup(value[0]))
      return `${value.length.toLocaleString("en")}, listed in ${MANIFEST_PATH}`;
    return typeof value === "string" && value.length === 64 ? <code>{value}</code> : formatValue(value);
  };
  const fields = Object.entries(settings);
  return (
    <>
      <DescriptionList
        rows={fields.map(([name, value]) => (isGroup(value) ? null : [formatLabel(name), renderValue(value)]))}
      />
      {fields
        .filter(([, value]) => isGroup(value))
        .map(([name, value]) => (
          <details key={name}>
            <summary>{formatLabel(name)}</summary>
            <SettingsList settings={value} />
          </details>
        ))}
    </>
  );
}
