import { getErrorMessage } from "../../src/base/faults.ts";
import { getEngineEnvironment } from "../../src/toolchain/engine-record.ts";
import { setupEngine } from "../../src/toolchain/setup.ts";

/** Sets up the tensor engine for the test processes. If that fails, only the tests that need it fail. */
export async function setup() {
  try {
    const engine = await setupEngine({ onProgress: ({ stage }) => console.error(stage) });
    Object.assign(process.env, getEngineEnvironment(engine));
  } catch (error) {
    console.error(getErrorMessage(error));
  }
}
