import { useId } from "react";

const OUTLINE_PATH = "M3 2h26v14c0 7-6 11.5-13 14.5C9 27.5 3 23 3 16z";
const DARK_COLORS = ["#b5382e", "#1f5fa8", "#22754a", "#6b3f94", "#2a2f3a", "#12777f", "#b8571b"];
const LIGHT_COLORS = ["#efc14f", "#f4f1e8"];
const PATTERN_PATHS = [
  "M0 0l6-3 30 30-7 7L-3 4z",
  "M0 22L16 7l16 15v8L16 15 0 30z",
  "M13 0h6v10h13v6H19v16h-6V16H0v-6h13z",
  "M0 0h16v15H0zM16 15h16v17H16z",
  "M0 7h32v4H0zM0 15h32v4H0zM0 23h32v4H0z",
  "M16 5l8 10-8 11-8-11z",
  "M7 0h18l-9 26z",
  "M0 0h32v10l-5.3 5-5.4-5-5.3 5-5.3-5-5.4 5L0 10z",
  "M8 0h5v32H8zM19 0h5v32h-5z",
  "M16 8a7 7 0 1 0 .01 0z",
];

/** A shield-shaped icon derived from `entryKey`, which identifies the entry on every page. */
export function Identicon({ entryKey, size = 20 }: { entryKey: string; size?: number }) {
  const clipPathId = useId();
  const pickOption = (options: string[], offset: number) =>
    options[(Number.parseInt(entryKey.slice(offset, offset + 4), 16) || 0) % options.length];
  const colors = [pickOption(DARK_COLORS, 0), pickOption(LIGHT_COLORS, 4)];
  if (pickOption(["", "", "reversed"], 12)) colors.reverse();
  return (
    <svg className="identicon" viewBox="0 0 32 32" width={size} height={size} aria-hidden="true">
      <clipPath id={clipPathId}>
        <path d={OUTLINE_PATH} />
      </clipPath>
      <path d={OUTLINE_PATH} fill={colors[0]} />
      <path d={pickOption(PATTERN_PATHS, 8)} fill={colors[1]} clipPath={`url(#${clipPathId})`} />
      <path d={OUTLINE_PATH} className="outline" />
    </svg>
  );
}

export function CrownIcon() {
  return (
    <svg className="crown" viewBox="0 0 20 16" width="15" height="12" aria-hidden="true">
      <path d="M0 3l5.5 4L10 0l4.5 7L20 3l-2 13H2z" fill="currentColor" />
    </svg>
  );
}
