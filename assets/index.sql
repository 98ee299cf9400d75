-- The search index of one repo's Ladder. It is a cache: one in another format is thrown away, not migrated.

-- What the rows below were made from, as JSON.
CREATE TABLE state (id INTEGER PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE docs (
    path TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    -- What the rung's note is on.
    object TEXT NOT NULL,
    at BIGINT NOT NULL,
    terms BLOB NOT NULL
);
CREATE INDEX docs_by_object ON docs (object);
CREATE INDEX docs_by_kind ON docs (kind, at, path, object);

-- The branch's latest commits.
CREATE TABLE recent (
    id TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    paths TEXT NOT NULL,
    terms BLOB NOT NULL
);
