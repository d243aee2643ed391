-- The tables as the first release made them; `upgrade.rs` adds to them. For SQLite and PostgreSQL alike.
-- Times are milliseconds since 1970.
-- Users, traces and keys are hashed, so those columns hold nothing to erase.

CREATE TABLE IF NOT EXISTS reach_calls (
    key_hash   TEXT PRIMARY KEY,
    action_id  TEXT NOT NULL UNIQUE,
    args_hash  TEXT NOT NULL,
    user_hash  TEXT NOT NULL,
    trace_hash TEXT NOT NULL,
    phase      TEXT NOT NULL,
    began_at   BIGINT NOT NULL,
    due_at     BIGINT NOT NULL,
    call       TEXT NOT NULL,
    outcome    TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS reach_calls_due ON reach_calls (phase, due_at);
CREATE INDEX IF NOT EXISTS reach_calls_user ON reach_calls (user_hash);
CREATE INDEX IF NOT EXISTS reach_calls_trace ON reach_calls (trace_hash);

CREATE TABLE IF NOT EXISTS reach_marks (
    scope      TEXT NOT NULL,
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,
    user_hash  TEXT NOT NULL,
    trace_hash TEXT NOT NULL,
    due_at     BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
);
CREATE INDEX IF NOT EXISTS reach_marks_due ON reach_marks (due_at);
CREATE INDEX IF NOT EXISTS reach_marks_user ON reach_marks (user_hash);
CREATE INDEX IF NOT EXISTS reach_marks_trace ON reach_marks (trace_hash);

CREATE TABLE IF NOT EXISTS reach_budgets (
    bucket TEXT PRIMARY KEY,
    slots  TEXT NOT NULL,
    due_at BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS reach_budgets_due ON reach_budgets (due_at);
