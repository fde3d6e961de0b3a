"""What must outlive a process: cursors, journal, approvals and the audit log."""
