-- Both databases run this file. Times are microseconds since 1970, and money is billionths of a
-- dollar. PostgreSQL's TEXT cannot hold a NUL, so text from outside is JSON or BYTEA.

CREATE TABLE runs (
    id TEXT NOT NULL PRIMARY KEY,
    request_id TEXT NOT NULL,
    status TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    -- Unique, so that it alone orders runs, and stands for a run in the indexes.
    created_at BIGINT NOT NULL UNIQUE,
    ended_at BIGINT,
    cancel_asked_at BIGINT,
    applied_at BIGINT,
    -- When a person acted on the ended run, so that it no longer waits for them.
    handled_at BIGINT,
    expired_at BIGINT,
    admitted_at BIGINT,
    -- 1 for the newest run of its request.
    is_latest BIGINT NOT NULL,
    lane TEXT NOT NULL,
    organization_id TEXT NOT NULL,
    team_id TEXT NOT NULL,
    -- Empty for a repository that is not registered.
    repo_id TEXT NOT NULL,
    -- A user's or a service principal's id.
    launcher TEXT NOT NULL,
    agent BYTEA NOT NULL,
    title BYTEA NOT NULL,
    spec TEXT NOT NULL
);
-- A list is counted and paged in one of these, without a look at the table: see lookup/filter.rs.
CREATE INDEX runs_by_age ON runs (created_at, status, is_latest, agent, repo_id);
CREATE INDEX runs_by_status ON runs (status, created_at, is_latest, agent);
CREATE INDEX runs_by_repository ON runs (repo_id, created_at, status, is_latest, agent);
CREATE INDEX runs_by_team ON runs (team_id, created_at, status, is_latest, agent, repo_id);
CREATE INDEX runs_by_launcher
    ON runs (launcher, created_at, status, is_latest, agent, repo_id, team_id);
CREATE INDEX runs_by_request ON runs (request_id, created_at);
CREATE INDEX runs_unfinished ON runs (created_at) WHERE ended_at IS NULL;
CREATE INDEX runs_unexpired ON runs (ended_at) WHERE expired_at IS NULL;

CREATE TABLE launch_keys (
    name BYTEA NOT NULL PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (id)
);

-- When each team last had a run admitted.
CREATE TABLE turns (
    team_id TEXT NOT NULL PRIMARY KEY,
    served_at BIGINT NOT NULL
);

CREATE TABLE results (
    run_id TEXT NOT NULL PRIMARY KEY REFERENCES runs (id),
    error TEXT NOT NULL,
    summary TEXT NOT NULL,
    -- Last, so that SQLite reaches the other columns without paging through it.
    diff BYTEA NOT NULL
);

CREATE TABLE events (
    run_id TEXT NOT NULL REFERENCES runs (id),
    seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (run_id, seq)
);

-- What people have told the agents of runs that have not ended.
CREATE TABLE steers (
    run_id TEXT NOT NULL REFERENCES runs (id),
    number BIGINT NOT NULL,
    is_taken BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run_id, number)
);

-- One row per model call: its worst case while 'open', then what was 'reported' or 'estimated'.
CREATE TABLE reservations (
    run_id TEXT NOT NULL REFERENCES runs (id),
    id TEXT NOT NULL,
    account TEXT NOT NULL,
    model BYTEA NOT NULL,
    state TEXT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (run_id, id)
);
CREATE INDEX reservations_open ON reservations (run_id) WHERE state = 'open';

-- The sum of an account's settled reservations, so that no call has to add them up.
CREATE TABLE accounts (
    run_id TEXT NOT NULL REFERENCES runs (id),
    account TEXT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (run_id, account)
);

-- The same sums, by the month in which each call ended.
CREATE TABLE months (
    month BYTEA NOT NULL,
    organization_id TEXT NOT NULL,
    team_id TEXT NOT NULL,
    launcher TEXT NOT NULL,
    repo_id TEXT NOT NULL,
    model BYTEA NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (month, organization_id, team_id, launcher, repo_id, model)
);

-- What a run 'kept', and the 'dirty' working tree that it started from.
CREATE TABLE change_parts (
    run_id TEXT NOT NULL REFERENCES runs (id),
    role TEXT NOT NULL,
    part BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (run_id, role, part)
);

CREATE TABLE publishes (
    run_id TEXT NOT NULL PRIMARY KEY REFERENCES runs (id),
    branch BYTEA NOT NULL,
    sha BYTEA NOT NULL
);

CREATE TABLE verdicts (
    organization_id TEXT NOT NULL,
    subject BYTEA NOT NULL,
    findings TEXT NOT NULL,
    PRIMARY KEY (organization_id, subject)
);

-- The directory: people, teams, repositories, agents and settings.
CREATE TABLE records (
    kind BYTEA NOT NULL,
    name BYTEA NOT NULL,
    revision BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);
CREATE INDEX records_by_revision ON records (revision);

CREATE TABLE audit (
    id BYTEA NOT NULL PRIMARY KEY,
    at BIGINT NOT NULL,
    actor BYTEA NOT NULL,
    action BYTEA NOT NULL,
    target BYTEA NOT NULL,
    entry TEXT NOT NULL
);
CREATE INDEX audit_by_age ON audit (at, id);
CREATE INDEX audit_by_action ON audit (action, at, id);
CREATE INDEX audit_by_actor ON audit (actor, at, id, action);
CREATE INDEX audit_by_target ON audit (target, at, id);

-- What a launch asked to be told, until its run ends.
CREATE TABLE callbacks (
    run_id TEXT NOT NULL PRIMARY KEY REFERENCES runs (id),
    callback TEXT NOT NULL
);

CREATE TABLE deliveries (
    id TEXT NOT NULL PRIMARY KEY,
    endpoint_id TEXT NOT NULL,
    run_id TEXT NOT NULL REFERENCES runs (id),
    event TEXT NOT NULL,
    url TEXT NOT NULL,
    body BYTEA NOT NULL,
    status TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    -- The attempts since its schedule began, which a redelivery begins anew.
    tries BIGINT NOT NULL,
    give_up_at BIGINT,
    created_at BIGINT NOT NULL,
    last_attempt_at BIGINT,
    -- Set only while it is 'pending'.
    next_attempt_at BIGINT,
    -- 0 if there was no answer.
    last_status_code BIGINT NOT NULL,
    last_error TEXT NOT NULL
);
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint_id, created_at, id);
CREATE INDEX deliveries_due ON deliveries (endpoint_id, next_attempt_at)
    WHERE next_attempt_at IS NOT NULL;

-- Those that runs opened. A `topic` is a pull request or an issue, with its repository.
CREATE TABLE pull_requests (
    topic BYTEA NOT NULL PRIMARY KEY,
    repo_id TEXT NOT NULL,
    team_id TEXT NOT NULL,
    launcher TEXT NOT NULL,
    agent BYTEA NOT NULL,
    model BYTEA NOT NULL,
    opened_at BIGINT NOT NULL,
    -- Empty while it is open.
    outcome TEXT NOT NULL,
    cost BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX pull_requests_by_age ON pull_requests (opened_at, outcome, repo_id, launcher);
CREATE INDEX pull_requests_open ON pull_requests (opened_at) WHERE outcome = '';

-- Since when a repository's issues are listened to, and how far its changes have been read.
CREATE TABLE watches (
    watch BYTEA NOT NULL PRIMARY KEY,
    since BIGINT NOT NULL,
    read_to BIGINT NOT NULL
);

-- The commands, reviews and failed checks that have been dealt with.
CREATE TABLE heard (
    topic BYTEA NOT NULL,
    item BYTEA NOT NULL,
    PRIMARY KEY (topic, item)
);

-- What they led to: a run, or only a notice. Each is answered on its topic.
CREATE TABLE errands (
    id TEXT NOT NULL PRIMARY KEY,
    topic BYTEA NOT NULL,
    run_id TEXT REFERENCES runs (id),
    created_at BIGINT NOT NULL,
    -- When its answer may next be tried, until it has been given.
    answer_at BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX errands_by_topic ON errands (topic, created_at);
CREATE INDEX errands_unanswered ON errands (answer_at) WHERE answer_at IS NOT NULL;
