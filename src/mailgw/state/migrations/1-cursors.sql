-- How far each poller has read a mailbox.
CREATE TABLE cursors (
    mailbox TEXT NOT NULL,
    name TEXT NOT NULL,
    uidvalidity INTEGER NOT NULL,
    handled INTEGER NOT NULL,  -- the UID up to which mail is no longer new
    offered INTEGER NOT NULL,  -- the UID that ends the batch which awaits its commit
    PRIMARY KEY (mailbox, name)
) WITHOUT ROWID;

-- Where a message lay before mailgw first changed it. The journal itself keeps only where it went.
-- If it comes back under a new UID, this tells whether a cursor had passed it.
CREATE TABLE origins (
    content INTEGER NOT NULL,
    mailbox TEXT NOT NULL,
    uidvalidity INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    change TEXT NOT NULL REFERENCES changes ON DELETE CASCADE,
    PRIMARY KEY (content, mailbox, uidvalidity)
) WITHOUT ROWID;
CREATE INDEX origins_by_place ON origins (mailbox, uidvalidity, uid);
CREATE INDEX origins_of_change ON origins (change);

CREATE TRIGGER note_origin AFTER INSERT ON entries
WHEN NEW.status = 'pending' AND EXISTS (SELECT 1 FROM cursors)
BEGIN
    INSERT OR IGNORE INTO origins
    SELECT * FROM (
        SELECT
            json_extract(NEW.details, '$.subject.identity[1]') AS content,
            json_extract(NEW.details, '$.subject.mailbox') AS mailbox,
            json_extract(NEW.details, '$.subject.uidvalidity'),
            json_extract(NEW.details, '$.subject.uid'),
            NEW.change
    ) AS origin
    WHERE content IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM placements WHERE mailbox = origin.mailbox AND content = origin.content
    );
END;
