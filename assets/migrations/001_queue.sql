-- Times are milliseconds since 1970. JSON is stored as text.

-- Counts write transactions. Rows carry the count that last changed them, which is how watchers resume.
CREATE TABLE clock (revision BIGINT NOT NULL);
INSERT INTO clock (revision) VALUES (0);

CREATE TABLE repos (
    slug TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    git_dir TEXT NOT NULL UNIQUE,
    path TEXT,
    upstream TEXT,
    settings TEXT NOT NULL,
    roles TEXT NOT NULL,
    transit TEXT,
    created_at BIGINT NOT NULL,
    revision BIGINT NOT NULL
);

CREATE TABLE lanes (
    seq INTEGER PRIMARY KEY,
    repo TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    objective TEXT NOT NULL,
    status TEXT NOT NULL,
    origin TEXT,
    related_lanes TEXT NOT NULL,
    scope TEXT NOT NULL,
    task TEXT,
    agent TEXT,
    head TEXT,
    landed TEXT,
    phase TEXT,
    -- `held` or `stopped`. It stays while the Lane is closed, in case that is opened again.
    brake TEXT,
    tokens BIGINT NOT NULL,
    token_limit BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    UNIQUE (repo, id)
);
CREATE INDEX lanes_by_name ON lanes (repo, name);
CREATE INDEX lanes_by_origin ON lanes (repo, origin);
CREATE INDEX lanes_braked ON lanes (repo) WHERE brake IS NOT NULL;
CREATE INDEX lanes_by_revision ON lanes (revision);

CREATE TABLE asks (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    repo TEXT NOT NULL,
    lane TEXT NOT NULL,
    kind TEXT NOT NULL,
    class TEXT NOT NULL,
    status TEXT NOT NULL,
    sender TEXT NOT NULL,
    holder TEXT,
    priority BIGINT NOT NULL,
    depends_on TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    reason TEXT,
    answer TEXT,
    outcome TEXT,
    work_lane TEXT,
    created_at BIGINT NOT NULL,
    claimed_at BIGINT,
    lease_until BIGINT,
    fence BIGINT NOT NULL,
    -- The process behind the lease, and how many such processes were lost.
    process TEXT,
    lost_workers BIGINT NOT NULL DEFAULT 0,
    -- What outside the queue a blocked Ask waits for.
    wait TEXT,
    -- The merged commit that a landing is verifying.
    candidate TEXT,
    -- When one that was put off opens again.
    due BIGINT,
    revision BIGINT NOT NULL,
    payload TEXT NOT NULL,
    UNIQUE (id, repo)
);
CREATE INDEX asks_in_order ON asks (repo, priority DESC, seq);
CREATE INDEX asks_open ON asks (repo, class, priority DESC, seq) WHERE status = 'open';
CREATE INDEX asks_onboarding ON asks (repo) WHERE class = 'onboard' AND answer IS NULL;
CREATE INDEX asks_leased ON asks (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX asks_held ON asks (holder) WHERE holder IS NOT NULL;
CREATE INDEX asks_waiting ON asks (repo) WHERE wait IS NOT NULL;
CREATE INDEX asks_by_work_lane ON asks (work_lane) WHERE work_lane IS NOT NULL;
CREATE INDEX asks_by_revision ON asks (revision);
CREATE INDEX asks_due ON asks (due) WHERE due IS NOT NULL;
CREATE INDEX asks_standing ON asks (class, status, lane, seq) WHERE class IN ('run', 'delivery');

CREATE TABLE dependencies (
    needs TEXT NOT NULL,
    ask TEXT NOT NULL,
    PRIMARY KEY (needs, ask)
);

CREATE TABLE history (
    seq INTEGER PRIMARY KEY,
    at BIGINT NOT NULL,
    repo TEXT NOT NULL,
    lane TEXT NOT NULL,
    type TEXT NOT NULL,
    ask TEXT NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    autonomous BIGINT NOT NULL,
    verdict TEXT,
    payload TEXT NOT NULL
);
CREATE INDEX history_by_lane ON history (repo, lane, seq);
CREATE INDEX history_of_steering ON history (repo, seq) WHERE type NOT IN ('ASK', 'ANSWER');

CREATE TABLE transcripts (
    seq INTEGER PRIMARY KEY,
    at BIGINT NOT NULL,
    repo TEXT NOT NULL,
    lane TEXT NOT NULL,
    agent TEXT NOT NULL,
    event TEXT NOT NULL
);
CREATE INDEX transcripts_by_lane ON transcripts (repo, lane, seq);

-- The sums of the transcripts' tokens. Days count from 1970, in UTC.
CREATE TABLE spending (
    repo TEXT NOT NULL,
    lane TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    day BIGINT NOT NULL,
    input BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    PRIMARY KEY (repo, lane, agent, model, day)
);
CREATE INDEX spending_by_day ON spending (repo, day);

-- Small records by name: the keys of posts, and all that a runtime remembers between events.
CREATE TABLE marks (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, name)
);

-- These two are a standing agents' runtime's.

CREATE TABLE sources (
    revision TEXT NOT NULL,
    path TEXT NOT NULL,
    address TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (revision, path)
);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL,
    source TEXT NOT NULL,
    at BIGINT NOT NULL,
    key TEXT,
    cause TEXT,
    payload TEXT NOT NULL,
    asks TEXT NOT NULL
);
CREATE UNIQUE INDEX events_by_key ON events (key, type) WHERE key IS NOT NULL;

-- The rest is a hub's.

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE agents (
    name TEXT PRIMARY KEY,
    standing TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- Every secret that the hub has given out, by its SHA-256.
CREATE TABLE passes (
    hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    agent TEXT,
    autonomous BIGINT NOT NULL,
    -- The token that a derived one ends with.
    parent TEXT,
    expires_at BIGINT
);
CREATE INDEX passes_by_agent ON passes (agent);
CREATE INDEX passes_by_parent ON passes (parent);

CREATE TABLE tracking (
    person TEXT NOT NULL,
    repo TEXT NOT NULL,
    is_tracked BIGINT NOT NULL,
    PRIMARY KEY (person, repo)
);

-- What a request with an idempotency key was answered, written in the same transaction as its effect.
CREATE TABLE receipts (
    key TEXT PRIMARY KEY,
    request TEXT NOT NULL,
    at BIGINT NOT NULL,
    result TEXT
);
CREATE INDEX receipts_by_age ON receipts (at);
