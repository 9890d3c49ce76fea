-- Version 1 of the schema. A later version adds a file that alters these tables.

CREATE SCHEMA IF NOT EXISTS unstuck;

-- One row. Whoever changes a hold locks it first.
CREATE TABLE unstuck.fleet (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    version integer NOT NULL,
    silent_after_ms bigint NOT NULL DEFAULT 30000,
    -- The time for which the database has served. Silence is measured on this clock.
    awake_ms bigint NOT NULL DEFAULT 0,
    -- When awake_ms was last advanced, and by a server that started when.
    at timestamptz NOT NULL DEFAULT 'epoch',
    server_started timestamptz NOT NULL DEFAULT 'epoch',
    -- Nothing is granted or taken over before awake_ms reaches this.
    quiet_until bigint NOT NULL DEFAULT 0,
    token bigint NOT NULL DEFAULT 0,
    -- The box that sends the fleet's alerts, and what there is to tell.
    alerter text,
    trouble jsonb NOT NULL DEFAULT '{}'
);
INSERT INTO unstuck.fleet (version) VALUES (1);

CREATE TABLE unstuck.boxes (
    name text PRIMARY KEY,
    secret_hash bytea NOT NULL,
    boot text NOT NULL,
    seq bigint NOT NULL DEFAULT 0,
    seen_ms bigint NOT NULL,
    seen_at timestamptz NOT NULL,
    is_stopped boolean NOT NULL DEFAULT false,
    version text,
    takes_actions boolean NOT NULL DEFAULT false,
    can_alert boolean NOT NULL DEFAULT false,
    -- Of what it last held and asked for. A call that repeats it is a plain beat.
    asks_hash bytea
) WITH (fillfactor = 50);

-- Each box's own version of a shared reminder.
CREATE TABLE unstuck.declarations (
    box text REFERENCES unstuck.boxes ON DELETE CASCADE,
    reminder text,
    schedule jsonb NOT NULL,
    schedule_at timestamptz NOT NULL,
    paused boolean NOT NULL,
    paused_at timestamptz,
    PRIMARY KEY (box, reminder)
);
CREATE INDEX ON unstuck.declarations (reminder);

-- The version that counts, and the tally. A row outlives its declarations, so that no slot comes twice.
CREATE TABLE unstuck.reminders (
    name text PRIMARY KEY,
    schedule jsonb,
    paused boolean NOT NULL DEFAULT false,
    paused_at timestamptz,
    last_slot timestamptz,
    fired bigint NOT NULL DEFAULT 0,
    skipped bigint NOT NULL DEFAULT 0,
    skip_streak bigint NOT NULL DEFAULT 0,
    failure_streak bigint NOT NULL DEFAULT 0
);

-- A reminder's latest slots. Skips in a row share one.
CREATE TABLE unstuck.slots (
    reminder text,
    id bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    result text NOT NULL,
    count bigint NOT NULL DEFAULT 1,
    box text,
    token bigint,
    PRIMARY KEY (reminder, id)
);

-- Locks, named fleet:NAME, and guards, named guard:REMINDER.
CREATE TABLE unstuck.holds (
    name text PRIMARY KEY,
    box text NOT NULL,
    ask bigint NOT NULL,
    token bigint NOT NULL,
    takeover_ms bigint,
    holder jsonb NOT NULL,
    granted_at timestamptz NOT NULL,
    -- Whether its box has listed it as held. Until then, the answer may have been lost.
    is_confirmed boolean NOT NULL
);
CREATE INDEX ON unstuck.holds (box);

CREATE TABLE unstuck.waits (
    id bigint GENERATED ALWAYS AS IDENTITY,
    box text REFERENCES unstuck.boxes ON DELETE CASCADE,
    ask bigint,
    names text[] NOT NULL,
    PRIMARY KEY (box, ask)
);

-- Holds that were taken from a box, until it stops listing them.
CREATE TABLE unstuck.revoked (
    box text,
    token bigint,
    name text NOT NULL,
    cause text NOT NULL,
    PRIMARY KEY (box, token)
);

CREATE TABLE unstuck.conflicts (
    name text,
    -- The token or the slot that was given twice.
    what text,
    message text NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (name, what)
);

CREATE TABLE unstuck.actions (
    id text PRIMARY KEY,
    box text NOT NULL REFERENCES unstuck.boxes ON DELETE CASCADE,
    body text NOT NULL,
    lapses_at timestamptz NOT NULL,
    result text
);
CREATE INDEX ON unstuck.actions (box);

-- These two are emptied by a crash or a fail-over, and each box then sends its rows again.
CREATE UNLOGGED TABLE unstuck.published (
    box text PRIMARY KEY,
    -- Changes whenever the box starts again from no rows.
    edition bigint NOT NULL,
    rev bigint NOT NULL
) WITH (fillfactor = 50);

CREATE UNLOGGED TABLE unstuck.rows (
    box text,
    key text,
    rev bigint NOT NULL,
    at timestamptz NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (box, key)
);
CREATE INDEX ON unstuck.rows (box, rev);
