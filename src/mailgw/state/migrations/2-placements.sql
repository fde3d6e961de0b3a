-- The UIDs that a placement got, where they are known. Any other is not mailgw's doing.
CREATE TABLE placed_uids (
    mailbox TEXT NOT NULL,
    content INTEGER NOT NULL,
    uidvalidity INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    PRIMARY KEY (mailbox, content, uidvalidity, uid),
    FOREIGN KEY (mailbox, content) REFERENCES placements ON DELETE CASCADE
) WITHOUT ROWID;
