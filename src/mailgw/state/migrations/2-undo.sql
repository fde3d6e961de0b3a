-- Entries that an undo could not take back. Only an undo that names their change tries again.
CREATE TABLE left_alone (entry INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE);
