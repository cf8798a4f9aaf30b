/**
 * Lists every skipped test with its reason. A reason that starts with "needs" names a prerequisite that `.ci/run`
 * installs, so in CI that skip fails the run.
 */
export default class SkipReporter {
  onTestRunEnd(testModules) {
    const skippedTests = testModules.flatMap((testModule) => [...testModule.children.allTests("skipped")]);
    for (const test of skippedTests) {
      const reason = test.result().note;
      // Outside CI, a test without a reason is usually one that `-t` filtered out.
      if (!reason && !process.env.CI) continue;
      const isError = Boolean(process.env.CI && reason?.startsWith("needs"));
      if (isError) process.exitCode = 1;
      const label = isError ? "error: CI must not skip" : "skipped:";
      console.log(`${label} ${test.module.relativeModuleId} > ${test.fullName}${reason ? `: ${reason}` : ""}`);
    }
  }
}
