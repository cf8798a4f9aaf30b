import { html } from "hono/html";
import type { Curve } from "./curves.ts";

const [WIDTH, HEIGHT] = [720, 300];
const MARGIN = { left: 52, right: 24, top: 14, bottom: 30 };

/** Renders loss against training time as inline SVG. */
export function renderLossChart(curves: Curve[]) {
  const points = curves.flatMap((curve) => curve.points);
  // The y range ignores the first 5% of each curve, whose high initial loss would flatten the remainder.
  const postWarmupPoints = curves.flatMap(({ points }) => points.slice(Math.floor(points.length / 20)));
  const xAxis = createAxis(0, Math.max(...points.map(({ seconds }) => seconds)), MARGIN.left, WIDTH - MARGIN.right);
  const yAxis = createAxis(
    Math.min(...points.map(({ bpb }) => bpb)),
    Math.max(...postWarmupPoints.map(({ bpb }) => bpb)),
    HEIGHT - MARGIN.bottom,
    MARGIN.top,
  );
  const renderCurve = ({ points }: Curve, index: number) => {
    const lastPoint = points.at(-1)!;
    return html`<g class="series${index}">
      <polyline points="${points.map(({ seconds, bpb }) => `${xAxis.toPixel(seconds)},${yAxis.toPixel(bpb)}`).join(" ")}"/>
      <circle cx="${xAxis.toPixel(lastPoint.seconds)}" cy="${yAxis.toPixel(lastPoint.bpb)}" r="3.5"/></g>`;
  };
  const renderLossTick = (
    tick: number,
  ) => html`<path class="grid" d="M${MARGIN.left} ${yAxis.toPixel(tick)}H${WIDTH - MARGIN.right}"/>
    <text x="${MARGIN.left - 8}" y="${yAxis.toPixel(tick) + 4}" text-anchor="end">${tick}</text>`;
  const renderTimeTick = (tick: number) =>
    html`<text x="${xAxis.toPixel(tick)}" y="${HEIGHT - 8}" text-anchor="middle">${tick} s</text>`;
  const renderLegendItem = ({ name, points }: Curve, index: number) =>
    html`<span><i class="series${index}"></i>${name}, ending at ${points.at(-1)!.bpb.toFixed(3)}</span>`;
  return html`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="Bits per byte against seconds of training">
    ${yAxis.ticks.map(renderLossTick)}${xAxis.ticks.map(renderTimeTick)}${curves.map(renderCurve)}</svg>
    <p class="legend">${curves.map(renderLegendItem)}</p>`;
}

/** Returns round tick values that span [`minValue`, `maxValue`], and the mapping from value to pixel. */
function createAxis(minValue: number, maxValue: number, startPixel: number, endPixel: number) {
  const minStep = Math.max(maxValue - minValue, 0.01) / 5;
  const powerOfTen = 10 ** Math.floor(Math.log10(minStep));
  const step = powerOfTen * [1, 2, 5, 10].find((multiple) => multiple * powerOfTen >= minStep)!;
  const firstTickIndex = Math.floor(minValue / step);
  const stepCount = Math.max(Math.ceil(maxValue / step) - firstTickIndex, 1);
  return {
    ticks: Array.from({ length: stepCount + 1 }, (_, index) =>
      Number(((firstTickIndex + index) * step).toPrecision(10)),
    ),
    toPixel: (value: number) =>
      Math.round(10 * (startPixel + ((value / step - firstTickIndex) / stepCount) * (endPixel - startPixel))) / 10,
  };
}
