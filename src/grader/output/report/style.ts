const SERIES_COLOURS = ["#2f6fde", "#e07b1a", "#1f9d74", "#c04ab0", "#d4453b", "#8a8f2a", "#2aa3c4", "#8b7a6b"];

const SURPRISAL_OPACITY = [0, 0.1, 0.22, 0.36, 0.52, 0.7];

export const STYLE = `
:root { color-scheme: light dark; --quiet: light-dark(#5d6470, #a2a9b4); --rule: light-dark(#dfe2e7, #343941); }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 0 auto; padding: 1.5rem 1rem 4rem;
  background: light-dark(#fff, #15171b); color: light-dark(#1b1e23, #e8eaed); overflow-wrap: anywhere; }
h1 { font-size: 2rem; line-height: 1.2; margin: 0.2rem 0; }
h2 { font-size: 1.15rem; margin: 2.2rem 0 0.6rem; }
small, .quiet, th, .legend { color: var(--quiet); }
h1 small { font-size: 1.1rem; font-weight: 400; }
.notice { border-left: 3px solid #e07b1a; padding-left: 0.7rem; white-space: pre-wrap; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { font-weight: 500; }
td, th { text-align: left; vertical-align: top; padding: 0.35rem 0.8rem 0.35rem 0; border-bottom: 1px solid var(--rule);
  overflow-wrap: break-word; }
td:first-child { overflow-wrap: anywhere; }
.figures :is(td, th):not(:first-child) { text-align: right; }
dt { font-weight: 600; margin-top: 0.6rem; }
dd { margin: 0; color: var(--quiet); }
svg { width: 100%; overflow: hidden; }
svg text { fill: var(--quiet); font-size: 13px; }
@media (max-width: 34rem) { svg text { font-size: 20px; } table { font-size: 0.8rem; } }
.grid { stroke: var(--rule); }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke; }
circle { fill: currentColor; }
.legend { display: flex; flex-wrap: wrap; gap: 0.2rem 0.8rem; font-size: 0.9rem; }
.legend i { display: inline-block; width: 1rem; height: 3px; margin: 0 0.4rem 0.25rem 0; background: currentColor; }
.swatch { padding: 0 0.4rem; color: CanvasText; }
details { border-top: 1px solid var(--rule); padding: 0.4rem 0; }
summary { cursor: pointer; }
.text { white-space: pre-wrap; margin: 0.5rem 0; }
.text span, .swatch { border-radius: 3px; }
${SERIES_COLOURS.map((colour, index) => `.series${index} { color: ${colour}; }`).join("\n")}
${SURPRISAL_OPACITY.map((opacity, level) => `.l${level} { background: rgb(232 96 28 / ${opacity}); }`).join("\n")}
`;
