// A revision names its owner's hotkey, so that an arena refuses the same commitment text from any other hotkey.
import { EntrantFault, InputError } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import type { Hub, Revision, TransferOptions } from "../hub/hub.ts";
import type { LocalHub } from "../hub/local.ts";

/** The owner of a revision uploaded without a hotkey. It is no address, so an arena refuses every commitment of it. */
export const UNASSIGNED_OWNER = "unassigned";

/**
 * Uploads the files of `source` again as a revision that names `hotkey`, and returns that revision. Returns undefined
 * if `source` does not exist, or if the Hub client refuses to write to its repository because another tool created it.
 */
export async function assignOwner(
  hub: Hub,
  source: Revision,
  hotkey: string,
  control: Omit<TransferOptions, "directory">,
): Promise<string | undefined> {
  const { repo, revision } = source;
  const files = await hub.listFilesAsOwner(source, control.signal);
  if (files === "not-found") return undefined;
  await using temporaryDirectory = await createTemporaryDirectory();
  const transfer = { ...control, repo, directory: temporaryDirectory.path };
  {
    await using cleanup = new AsyncDisposableStack();
    // The local hub serves only public revisions.
    if (hub.kind === "local" && (await hub.getVisibility(repo)) === "private") {
      await hub.publish(repo);
      cleanup.defer(() => (hub as LocalHub).makePrivate(repo));
    }
    if ((await hub.download({ ...transfer, revision, files })) === "not-found")
      throw new EntrantFault(`the files of revision ${revision} of ${repo} were not found on the Hub; upload again`);
  }
  try {
    return await hub.upload({ ...transfer, paths: files.map(({ path }) => path), uploaderHotkey: hotkey });
  } catch (error) {
    if (error instanceof InputError && error.message.includes("is not an entry repository")) return undefined;
    throw error;
  }
}
