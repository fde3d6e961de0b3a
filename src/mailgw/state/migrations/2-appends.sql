-- Letters that were stored a second time while the server might still finish the first.
CREATE TABLE repeated_appends (
    role TEXT NOT NULL,
    message_id TEXT NOT NULL,
    time REAL NOT NULL,
    PRIMARY KEY (role, message_id)
);
