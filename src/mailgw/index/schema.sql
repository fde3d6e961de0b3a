-- Each mailbox as the server last described it.
CREATE TABLE mailboxes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    wire_name BLOB NOT NULL UNIQUE,
    uidvalidity INTEGER NOT NULL,
    uidnext INTEGER NOT NULL DEFAULT 0,  -- 0 until every UID is in `places`
    messages INTEGER NOT NULL DEFAULT 0,
    modseq INTEGER NOT NULL DEFAULT 0
);

-- Every UID of those mailboxes. `message` is NULL until the mail is indexed, and stays so for
-- excluded mail, which `hidden_as` then identifies.
CREATE TABLE places (
    mailbox INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    arrival INTEGER NOT NULL,
    size INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    message INTEGER,
    sender TEXT,  -- Repeated here so that counting by sender is one scan of an index.
    hidden_as INTEGER,
    PRIMARY KEY (mailbox, uid)
) WITHOUT ROWID;
CREATE INDEX places_of_message ON places (message, mailbox, flags) WHERE message IS NOT NULL;
CREATE INDEX places_in_order ON places (mailbox, message, flags) WHERE message IS NOT NULL;
CREATE INDEX places_by_sender ON places (sender, message, mailbox, flags, size)
    WHERE sender IS NOT NULL;
CREATE INDEX places_waiting ON places (arrival, size, hidden_as) WHERE message IS NULL;
CREATE INDEX places_deleted ON places (mailbox) WHERE flags & 8;

-- An id is the arrival time shifted left, so every index above is also in order of time.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    identity INTEGER NOT NULL,
    content INTEGER NOT NULL,
    size INTEGER NOT NULL,
    attachments INTEGER NOT NULL,
    sender TEXT NOT NULL,
    list_id TEXT NOT NULL,
    details INTEGER NOT NULL
);
-- By second first, so that a commit touches few pages however large the index is.
CREATE UNIQUE INDEX messages_by_identity ON messages (id >> 20, identity);

-- Kept apart, so that no search reads through bodies.
CREATE TABLE details (id INTEGER PRIMARY KEY, envelope TEXT NOT NULL, content TEXT NOT NULL);

-- A digest of the message's own Message-ID and of each that it refers to, or Gmail's thread id.
-- In a plain table, each would rewrite a page of its own. FTS5 appends them.
CREATE VIRTUAL TABLE links USING fts5(
    digests, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);

-- The text arrives folded (model/words.py), so the simplest tokenizer does.
CREATE VIRTUAL TABLE words USING fts5(
    subject, "from", "to", cc, list, filename, body,
    content = '', contentless_delete = 1, tokenize = 'ascii'
);
-- Each batch becomes one segment, and segments are merged less often: the first sync writes less.
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000), ('automerge', 16), ('crisismerge', 64);

-- Messages whose text is not all here. If the server failed to give it, it is asked again at `retry`.
CREATE TABLE gaps (message INTEGER PRIMARY KEY, retry INTEGER);

-- Messages that have lost a place. They are kept for a moment, in case they have only moved.
CREATE TABLE strays (message INTEGER PRIMARY KEY);
CREATE TRIGGER note_stray AFTER DELETE ON places WHEN old.message IS NOT NULL BEGIN
    INSERT OR IGNORE INTO strays VALUES (old.message);
END;

CREATE TABLE downloads (day INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
