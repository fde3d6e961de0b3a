-- The UID that a placement got, where it is known. A later one is another app's doing.
CREATE TABLE placed_uids (
    mailbox TEXT NOT NULL,
    content INTEGER NOT NULL,
    uidvalidity INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    PRIMARY KEY (mailbox, content),
    FOREIGN KEY (mailbox, content) REFERENCES placements ON DELETE CASCADE
) WITHOUT ROWID;
