import { Link } from "wouter";
import type { Entry } from "../../../src/records/schemas.ts";
import { AsyncContent, ErrorBoundary, NotFound, Notice } from "../components/fallbacks.tsx";
import { STATUS_DISPLAY, StatusBadge } from "../components/labels.tsx";
import { DescriptionList, DetailHeading, Panel } from "../components/layout.tsx";
import { ProvisionalNotice } from "../components/provisional.tsx";
import { useEntries, useEvent, useQueue, useReport } from "../data.ts";
import { isSealedEvent, SealedPanel } from "../duel/sealed.tsx";
import { TasksPanel } from "../duel/tasks.tsx";
import { formatDateTime } from "../format.ts";
import { links } from "../links.ts";
import { AdmissionReport, findProvisionalReason, type Report } from "./report.tsx";

export function EntryPage({ competition, id }: { competition: string; id: number }) {
  return (
    <AsyncContent query={useEntries(competition, id, id)}>
      {([entry]) => (entry ? <EntryView competition={competition} entry={entry} /> : <NotFound resource="entry" />)}
    </AsyncContent>
  );
}

function EntryView({ competition, entry }: { competition: string; entry: Entry }) {
  const queuePosition =
    (useQueue(competition).data?.entries.findIndex(({ key, hotkey }) => key === entry.key && hotkey === entry.hotkey) ??
      -1) + 1;
  const report = useReport<Report>(competition, entry.report_sha256).data;
  const { tone, description } = STATUS_DISPLAY[entry.status];
  return (
    <>
      <DetailHeading competition={competition} list="entries" title={entry.repo}>
        <StatusBadge status={entry.status} /> {description}{" "}
        {queuePosition > 0 && `It is number ${queuePosition} in the queue.`}
        {entry.event_id && (
          <Link className="nowrap" href={links.event(competition, entry.event_id)}>
            See the event →
          </Link>
        )}
      </DetailHeading>
      {entry.reason && (
        <Notice tone={tone === "error" ? "error" : "warning"}>
          <bdi>{entry.reason}</bdi>
        </Notice>
      )}
      <ProvisionalNotice reason={entry.provisional ?? findProvisionalReason(report)} />
      {entry.event_id && <EntryScores competition={competition} eventId={entry.event_id} />}
      {entry.report_sha256 && (
        <ErrorBoundary>
          <AdmissionReport competition={competition} entryId={entry.id} digest={entry.report_sha256} />
        </ErrorBoundary>
      )}
      <Panel title="The commitment">
        <DescriptionList
          rows={[
            [
              "Entrant",
              <Link key="hotkey" className="mono" href={links.entrant(entry.hotkey)}>
                {entry.hotkey}
              </Link>,
            ],
            ["Revision", <code key="revision">{entry.revision}</code>],
            ["Digest", <code key="digest">{entry.digest}</code>],
            ["Block", entry.block],
            ["Updated", formatDateTime(entry.updated_at)],
          ]}
        />
      </Panel>
    </>
  );
}

function EntryScores({ competition, eventId }: { competition: string; eventId: string }) {
  return (
    <AsyncContent query={useEvent(competition, eventId)}>
      {(event) => {
        if (!event) return null;
        const title = event.challenger ? "Its challenge" : "Its score";
        const kingReason = event.challenger && event.king.provisional;
        return (
          <>
            {isSealedEvent(event) ? (
              <SealedPanel title={title} competition={competition} event={event} />
            ) : (
              <TasksPanel heading={`${title}, by`} competition={competition} event={event} />
            )}
            <ProvisionalNotice reason={kingReason && `the king's score in this duel (${kingReason})`} />
          </>
        );
      }}
    </AsyncContent>
  );
}
