"""Shorthand for filling a mailbox."""

from datetime import UTC, datetime, timedelta

from tests.rig.letters import letter

SEEN, FLAGGED, ANSWERED, DELETED = "\\Seen", "\\Flagged", "\\Answered", "\\Deleted"


def day(number, hour=12):
    """That day of March 2025, in this machine's time zone as queries are."""
    return (datetime(2025, 3, 1, hour) + timedelta(days=number - 1)).astimezone().astimezone(UTC)


def put(user, subject, mailbox="INBOX", *, on=None, flags=(), **fields):
    """Delivers a letter that arrived on that day of March 2025, or now. Returns its UID."""
    arrived = day(on) if isinstance(on, int) else on
    fields.setdefault("date", arrived)
    return user.deliver(letter(subject, **fields), mailbox, flags, arrived)


def add_label(user, mailbox, uid, label):
    """As another mail app would: COPY labels on Gmail and Bridge, and copies elsewhere."""
    with user.imap() as client:
        client.select_folder(mailbox)
        client.copy([uid], label)
    settle(user)


def set_flags(user, mailbox, uid, *flags):
    with user.imap() as client:
        client.select_folder(mailbox)
        client.add_flags([uid], flags)


def move(user, mailbox, uid, destination):
    with user.imap() as client:
        client.select_folder(mailbox)
        client.move([uid], destination)
    settle(user)


def settle(user):
    """Waits for the side effects that Bridge shows only after its next poll."""
    if user.server.semantics == "proton":
        user.settle()


def subjects_in(user, mailbox="INBOX"):
    settle(user)
    return sorted(one.subject for one in user.messages(mailbox) if DELETED not in one.flags)


def state_of(user):
    """Every mailbox's mail with its flags, less what a server without UIDPLUS must leave behind."""
    settle(user)
    return {
        mailbox: [one for one in held if DELETED not in one[1]]
        for mailbox, held in user.snapshot().items()
    }
