import type * as PlotLibrary from "@observablehq/plot";
import { useEffect, useRef, useState } from "react";
import useSWRImmutable from "swr/immutable";

export type Plot = typeof import("./plot.ts");

interface ChartProps {
  label: string;
  height: number;
  /** Memoise with `useCallback`: a new function identity redraws the chart. */
  buildOptions(plot: Plot, width: number): PlotLibrary.PlotOptions;
}

/** Renders at its container's width. Plot is most of the bundle, so it loads lazily after the first render. */
export function Chart({ label, height, buildOptions }: ChartProps) {
  const containerRef = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  const { data: plot } = useSWRImmutable("plot", () => import("./plot.ts"));
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry!.contentRect.width)));
    observer.observe(containerRef.current!);
    return () => observer.disconnect();
  }, []);
  useEffect(() => {
    if (plot && width)
      containerRef.current!.replaceChildren(
        plot.plot({ width, height, className: "plot", ...buildOptions(plot, width) }),
      );
  }, [plot, width, height, buildOptions]);
  return <div className="chart" role="img" aria-label={label} style={{ height }} ref={containerRef} />;
}
