import { type ReactNode, useState } from "react";
import { type Cell, formatCsv } from "../../../src/records/csv.ts";
import { EmptyState } from "./fallbacks.tsx";
import { Panel } from "./layout.tsx";

export interface Column<Row> {
  title: string;
  /** The unrounded CSV value. A column without it is omitted from the CSV. */
  getValue?(row: Row): Cell;
  /** The rendered content. Defaults to `getValue`. */
  renderCell?(row: Row): ReactNode;
  isNumeric?: boolean;
  /** A `csv` column is never rendered; a `desktop-only` column is hidden in narrow viewports. */
  visibility?: "csv" | "desktop-only";
}

interface CsvExportProps<Row> {
  /** The CSV file's name. */
  fileName: string;
  columns: Column<Row>[];
  rows: Row[];
  /** Fetches every row for the CSV when `rows` is a subset. */
  fetchAllRows?: (() => Promise<Row[]>) | undefined;
}

interface TablePanelProps<Row> extends CsvExportProps<Row> {
  title: string;
  note?: ReactNode;
  emptyMessage?: string;
  header?: ReactNode;
  footer?: ReactNode;
}

export function TablePanel<Row>({ title, note, emptyMessage, header, footer, ...table }: TablePanelProps<Row>) {
  const hasRows = table.rows.length > 0;
  return (
    <Panel title={title} note={note} actions={hasRows && <CsvButton title={title} {...table} />}>
      {header}
      {hasRows ? <Table title={title} {...table} /> : <EmptyState>{emptyMessage}</EmptyState>}
      {footer}
    </Panel>
  );
}

export function Table<Row>({ title, columns, rows }: { title: string; columns: Column<Row>[]; rows: Row[] }) {
  const visibleColumns = columns.filter((column) => column.visibility !== "csv");
  const getClassName = ({ isNumeric, visibility }: Column<Row>) =>
    [isNumeric && "numeric", visibility].filter(Boolean).join(" ");
  return (
    <div className="scroll-container">
      <table aria-label={title}>
        <thead>
          <tr>
            {visibleColumns.map((column) => (
              <th key={column.title} scope="col" className={getClassName(column)}>
                {column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, rowIndex) => (
            <tr key={rowIndex}>
              {visibleColumns.map((column) => (
                <td key={column.title} className={getClassName(column)}>
                  {(column.renderCell ?? column.getValue)?.(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function CsvButton<Row>({
  title,
  fileName,
  columns,
  rows,
  fetchAllRows,
}: CsvExportProps<Row> & { title: string }) {
  const [hasFailed, setHasFailed] = useState(false);
  async function downloadCsv() {
    const csvColumns = columns.filter((column) => column.getValue);
    const cells = ((await fetchAllRows?.()) ?? rows).map((row) => csvColumns.map((column) => column.getValue!(row)));
    const file = new Blob([formatCsv([csvColumns.map((column) => column.title), ...cells])], { type: "text/csv" });
    const link = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(file),
      download: `${fileName}.csv`,
    });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    setHasFailed(false);
  }
  return (
    <button type="button" aria-label={`${title} as CSV`} onClick={() => downloadCsv().catch(() => setHasFailed(true))}>
      {hasFailed ? "Failed: try again" : "CSV"}
    </button>
  );
}
