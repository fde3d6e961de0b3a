CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    action TEXT NOT NULL,
    outcome TEXT NOT NULL,
    details TEXT NOT NULL  -- JSON
);

CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    expires REAL NOT NULL,
    request TEXT NOT NULL,  -- JSON: what is to be done
    refs TEXT NOT NULL,  -- separated by spaces
    carried_out INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE changes (
    id TEXT PRIMARY KEY,
    time REAL NOT NULL,
    action TEXT NOT NULL,
    approved INTEGER NOT NULL
);

-- What a change does to one message, or to one mailbox.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    change TEXT NOT NULL REFERENCES changes ON DELETE CASCADE,
    time REAL NOT NULL,
    -- Doubtful: interrupted, and without effect when it was last checked.
    status TEXT NOT NULL CHECK (status IN ('pending', 'doubtful', 'done', 'undone')),
    discards INTEGER NOT NULL,
    details TEXT NOT NULL  -- JSON
);
CREATE INDEX entries_of_change ON entries (change, status);
CREATE INDEX entries_pending ON entries (status) WHERE status IN ('pending', 'doubtful');
CREATE INDEX entries_discarding ON entries (time) WHERE discards;

-- Mail that mailgw itself put into a mailbox, which is therefore not new mail there.
CREATE TABLE placements (
    mailbox TEXT NOT NULL,
    content INTEGER NOT NULL,
    time REAL NOT NULL,
    PRIMARY KEY (mailbox, content)
) WITHOUT ROWID;
