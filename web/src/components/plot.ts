// Named re-exports let the bundler tree-shake the rest of Plot.
export { areaY, dot, line, plot, pointer, rect, ruleX, ruleY, text, tip } from "@observablehq/plot";
