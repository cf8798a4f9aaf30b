/** Migration `n` takes `user_version` from `n` to `n + 1`. Released migrations are immutable: append a new one. */
export const MIGRATIONS = [
  `
  CREATE TABLE lanes (
    competition TEXT PRIMARY KEY,
    counter INTEGER NOT NULL DEFAULT 0,
    intakeBlock INTEGER NOT NULL DEFAULT -1,
    rulesDigest TEXT,
    rulesBlock INTEGER NOT NULL DEFAULT 0,
    king INTEGER,
    duel TEXT,
    workMs REAL NOT NULL DEFAULT 0,
    paused TEXT
  ) STRICT;

  CREATE TABLE entries (
    competition TEXT NOT NULL,
    id INTEGER NOT NULL,
    hotkey TEXT NOT NULL,
    block INTEGER NOT NULL,
    key TEXT NOT NULL,
    repo TEXT NOT NULL,
    revision TEXT NOT NULL,
    digest TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    spent INTEGER NOT NULL,
    faults INTEGER NOT NULL DEFAULT 0,
    notBeforeMs INTEGER NOT NULL DEFAULT 0,
    unseenSinceMs INTEGER,
    fingerprint TEXT,
    artifact TEXT,
    artifactBytes INTEGER,
    basis TEXT,
    duplicateOf INTEGER,
    eventId TEXT,
    eventSeq INTEGER,
    crownedAt TEXT,
    updatedAt TEXT NOT NULL,
    published INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (competition, id)
  ) STRICT;
  CREATE INDEX entries_by_status ON entries (competition, status, block, hotkey);
  CREATE INDEX entries_by_hotkey ON entries (competition, hotkey);
  CREATE INDEX entries_by_digest ON entries (competition, digest);
  CREATE INDEX entries_by_fingerprint ON entries (competition, fingerprint) WHERE fingerprint IS NOT NULL;
  CREATE INDEX entries_crowned ON entries (competition, eventSeq) WHERE crownedAt IS NOT NULL;
  CREATE INDEX entries_kept ON entries (competition, id) WHERE artifact IS NOT NULL;
  CREATE INDEX entries_unpublished ON entries (competition, id) WHERE published = 0;

  CREATE TABLE reports (
    competition TEXT NOT NULL,
    id INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (competition, id)
  ) STRICT;

  CREATE TABLE hand_ins (
    id INTEGER PRIMARY KEY,
    competition TEXT NOT NULL,
    hotkey TEXT NOT NULL,
    name TEXT NOT NULL,
    studentId TEXT,
    content TEXT NOT NULL,
    modifiedMs REAL NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    entry INTEGER
  ) STRICT;

  CREATE TABLE events (
    competition TEXT NOT NULL,
    seq INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (competition, seq)
  ) STRICT;

  CREATE TABLE journal (
    competition TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (competition, key)
  ) STRICT;
  `,
  `
  ALTER TABLE lanes ADD COLUMN genesisHash TEXT;
  ALTER TABLE lanes ADD COLUMN runtime TEXT;
  ALTER TABLE entries ADD COLUMN registration TEXT;
  ALTER TABLE entries ADD COLUMN provisional TEXT;
  ALTER TABLE entries ADD COLUMN approvedAt TEXT;
  CREATE INDEX entries_by_registration ON entries (competition, registration) WHERE registration IS NOT NULL;
  `,
];

/**
 * By `user_version`: temporary views that present an older schema as the latest one. A reader must not migrate, since
 * the release that wrote the database may still be running on it.
 */
export const READER_VIEWS: Record<number, string> = {
  1: `
  CREATE TEMP VIEW lanes AS SELECT *, NULL AS genesisHash, NULL AS runtime FROM main.lanes;
  CREATE TEMP VIEW entries AS SELECT *, NULL AS registration, NULL AS provisional, NULL AS approvedAt FROM main.entries;
  `,
};
