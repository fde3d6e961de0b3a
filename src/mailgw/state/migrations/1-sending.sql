-- What the owner has been asked, or has yet to be asked.
CREATE TABLE approvals (
    action TEXT NOT NULL,
    payload TEXT NOT NULL,
    time REAL NOT NULL,
    ticket TEXT NOT NULL,  -- names the latest asking
    question TEXT NOT NULL,  -- a hash, salted with the ticket
    PRIMARY KEY (action, payload)
);

CREATE TABLE drafts (
    ref TEXT PRIMARY KEY,
    time REAL NOT NULL,
    message_id TEXT NOT NULL,
    ancestors TEXT NOT NULL,  -- Message-IDs, separated by spaces
    answers TEXT NOT NULL,  -- the ref of the message that it replies to
    stands_for TEXT NOT NULL,  -- the fingerprint of a letter that mailgw put here to wait
    waiting INTEGER NOT NULL
);

CREATE TABLE sends (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    fingerprint TEXT NOT NULL,
    message_id TEXT NOT NULL,
    confirmed INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE correspondents (address TEXT PRIMARY KEY) WITHOUT ROWID;

-- Whether an SMTP server puts its own copy into Sent.
CREATE TABLE filing (
    server TEXT PRIMARY KEY,
    files_copy INTEGER NOT NULL,
    last_letter TEXT NOT NULL  -- a Message-ID against which this has yet to be checked
);
