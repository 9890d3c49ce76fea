-- Version 1. Each `data` is a JSON record; the other columns exist to be searched.

-- What the engine holds in memory.
CREATE TABLE counters  (id INTEGER PRIMARY KEY, launch INTEGER, data TEXT NOT NULL);
CREATE TABLE sessions  (id INTEGER PRIMARY KEY, launch INTEGER, data TEXT NOT NULL);
CREATE TABLE reminders (id INTEGER PRIMARY KEY, launch INTEGER, data TEXT NOT NULL);
CREATE TABLE runs      (id INTEGER PRIMARY KEY, launch INTEGER, data TEXT NOT NULL);
CREATE TABLE leases    (id INTEGER PRIMARY KEY, launch INTEGER, data TEXT NOT NULL);
CREATE TABLE claims    (id INTEGER PRIMARY KEY, launch INTEGER, data TEXT NOT NULL);
CREATE TABLE watchers  (id INTEGER PRIMARY KEY, launch INTEGER, data TEXT NOT NULL);
CREATE INDEX sessions_by_launch  ON sessions (launch)  WHERE launch IS NOT NULL;
CREATE INDEX reminders_by_launch ON reminders (launch) WHERE launch IS NOT NULL;
CREATE INDEX runs_by_launch      ON runs (launch)      WHERE launch IS NOT NULL;

-- What stays on disk. A launch is removed with the last record that names it.
CREATE TABLE launches (id INTEGER PRIMARY KEY, data TEXT NOT NULL);

CREATE TABLE history (id INTEGER PRIMARY KEY, session INTEGER NOT NULL, at INTEGER NOT NULL, data TEXT NOT NULL);
CREATE INDEX history_by_session ON history (session);
CREATE INDEX history_by_age     ON history (at);

CREATE TABLE events (id INTEGER PRIMARY KEY, session INTEGER, run INTEGER, at INTEGER NOT NULL, data TEXT NOT NULL);
CREATE INDEX events_by_session ON events (session);

CREATE TABLE messages (
    id INTEGER PRIMARY KEY, session INTEGER NOT NULL, seq INTEGER NOT NULL, at INTEGER NOT NULL, data TEXT NOT NULL,
    UNIQUE (session, seq)
);

-- The answers to recent requests, so that one which is repeated acts once.
CREATE TABLE requests (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, at INTEGER NOT NULL, data TEXT NOT NULL);
