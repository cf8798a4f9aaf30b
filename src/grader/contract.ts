/** Names that the replay contract fixes. */
export const TASK = "babylm-replay";
export const SCRIPTS = ["train.sh", "serve.sh"] as const;
export const ARCHITECTURE_FILE = "architecture.json";

/** The files required at the top level of every entry. */
export const REQUIRED_FILES = [...SCRIPTS, ARCHITECTURE_FILE];

export type Script = (typeof SCRIPTS)[number];
