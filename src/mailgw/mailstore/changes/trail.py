"""Follows a journal entry through what mailgw has done since, so that undo finds its message."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from mailgw.mailstore.directory import Directory
from mailgw.model.changes import Entry, MailboxEntry, Subject


def up_to_date(
    directory: Directory, entries: Mapping[int, Entry], later: Mapping[int, Entry | MailboxEntry]
) -> dict[int, Entry]:
    """`later` holds the renames, and the steps that gave one of these messages a new UID."""
    renames, moves = [], defaultdict(list)
    for number, event in later.items():
        if isinstance(event, Entry):
            moves[event.subject.identity.content].append(number)
        else:
            renames.append(number)
    followed = {}
    for number, entry in entries.items():
        events = sorted(n for n in (*renames, *moves[entry.subject.identity.content]) if n > number)
        followed[number] = _followed(directory, entry, [later[n] for n in events])
    return followed


def _followed(directory: Directory, entry: Entry, events: list[Entry | MailboxEntry]) -> Entry:
    now: Subject = entry.subject
    for event in events:
        if isinstance(event, MailboxEntry):
            step, subject = entry.step, entry.subject
            source, target, mailbox, latest = (
                directory.renamed(name, event.old_name, event.new_name)
                for name in (step.source, step.target, subject.mailbox, now.mailbox)
            )
            step = replace(step, source=source, target=target)
            entry = replace(entry, subject=replace(subject, mailbox=mailbox), step=step)
            now = replace(now, mailbox=latest)
        elif (event.step.source or event.step.target, event.former_uid) == (now.mailbox, now.uid):
            now = event.subject
    return replace(entry, subject=now) if now.mailbox == entry.subject.mailbox else entry
