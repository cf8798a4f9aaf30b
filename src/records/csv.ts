export type Cell = string | number | boolean | null | undefined;

/** RFC 4180, with the byte-order mark that Excel needs to detect UTF-8. Also bundled into the dashboard. */
export function formatCsv(rows: Cell[][]): string {
  return `\uFEFF${rows.map((row) => `${row.map(formatCell).join(",")}\r\n`).join("")}`;
}

function formatCell(cell: Cell): string {
  if (typeof cell !== "string") return String(cell ?? "");
  // Even in quotes, a spreadsheet evaluates text with a formula prefix and parses an id such as 1234e5 as a number.
  const escapedText = /^\s*[=+\-@＝＋－＠]|^[\t\r\n]|^(\d+e\d+|\d{16,}|0\d+)$/.test(cell) ? `'${cell}` : cell;
  return `"${escapedText.replaceAll('"', '""')}"`;
}
