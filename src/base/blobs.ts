/** A file of a tree, by its `/`-separated path. */
export interface TreeFile {
  path: string;
  sha256: string;
  size: number;
  executable: boolean;
}

/** Content-addressed storage (SHA-256), so that jobs pass data without host paths. `src/blobs` implements it. */
export interface Blobs {
  put(bytes: Uint8Array): Promise<string>;
  /** Stores a copy of the file. */
  putFile(path: string): Promise<string>;
  /** Stores `paths` (default: every file, rejecting symbolic links) and returns the digest of their list. */
  putTree(directory: string, paths?: string[]): Promise<string>;
  read(digest: string): Promise<Buffer>;
  /** The blob's local path. Treat it as read-only. */
  path(digest: string): Promise<string>;
  list(tree: string): Promise<TreeFile[]>;
  /** Writes a tree as read-only files under `directory`. */
  checkout(tree: string, directory: string): Promise<void>;
}
