"""What a mailbox is for, whatever the provider calls it."""

from enum import StrEnum


class Role(StrEnum):
    INBOX = "inbox"
    SENT = "sent"
    DRAFTS = "drafts"
    ARCHIVE = "archive"
    TRASH = "trash"
    SPAM = "spam"
    ALL = "all"
    STARRED = "starred"
    IMPORTANT = "important"
