import type { Command } from "commander";
import type { Difference } from "../../grader/output/compare.ts";
import { addCommand } from "../command.ts";
import { formatTable } from "../output/print.ts";

export function addCompare(program: Command): void {
  addCommand(program, {
    usage: "compare <result-a> <result-b>",
    summary: "Compute a paired confidence interval for two grade results on the same documents",
    example: "tiltyard compare before/result.json after/result.json",
    async run({ args }) {
      const { compareResults } = await import("../../grader/output/compare.ts");
      const comparison = await compareResults(args[0]!, args[1]!);
      const { better, wins, documents, per_genre } = comparison;
      const rows = [
        ...Object.entries(per_genre).map(([genre, difference]) => formatRow(genre, difference)),
        formatRow("all", comparison),
      ];
      const lines = [
        formatTable(["genre", "documents", "A bpb", "B bpb", "B − A", "95% from", "to"], rows),
        "",
        better
          ? `${better.toUpperCase()} is better.`
          : "The difference between A and B is not statistically significant.",
        `Of ${documents} documents, A wins ${wins.a} and B wins ${wins.b}.`,
        "The interval covers document sampling, not the variance between training runs.",
      ];
      return { json: comparison, text: lines.join("\n") };
    },
  });
}

function formatRow(name: string, { documents, a_bpb, b_bpb, difference, interval }: Difference): (string | number)[] {
  const formatSigned = (value: number) => `${value < 0 ? "" : "+"}${value.toFixed(4)}`;
  return [
    name,
    documents,
    a_bpb.toFixed(4),
    b_bpb.toFixed(4),
    formatSigned(difference),
    ...(interval?.map(formatSigned) ?? ["", ""]),
  ];
}
