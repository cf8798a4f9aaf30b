// Preloaded with `--import`, which worker threads inherit. Adds the float64 in FAULTS_CLOCK_FILE, in ms, to `Date`.
import { openSync, readSync } from "node:fs";

const descriptor = openSync(process.env.FAULTS_CLOCK_FILE!, "r");
const offsetMs = new Float64Array(1);
const getSystemTimeMs = Date.now;

Date.now = () => {
  readSync(descriptor, offsetMs, 0, offsetMs.byteLength, 0);
  return getSystemTimeMs() + offsetMs[0]!;
};
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length ? args : [target.now()], newTarget),
});
