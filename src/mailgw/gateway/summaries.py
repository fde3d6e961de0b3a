"""How a message is shown in results."""

from dataclasses import dataclass
from datetime import datetime

from mailgw.accounts.account import Account
from mailgw.gateway.gateway import OpenAccount
from mailgw.model.changes import Subject
from mailgw.model.mail import Envelope, Hit
from mailgw.model.mailbox import Kind, Place
from mailgw.model.query import ANSWERED, FLAGGED, SEEN
from mailgw.model.ref import SMALL_MESSAGE_BYTES, Ref, account_tag, mailbox_tag, stamp
from mailgw.model.results import shortened

_MOST_LABELS = 20


@dataclass(frozen=True, kw_only=True)
class Heading:
    ref: str
    date: str
    from_: str
    subject: str
    unread: bool
    starred: bool
    answered: bool
    account: str = ""
    mailbox: str = ""
    also_in: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Summary(Heading):
    attachments: int | None = None
    snippet: str = ""


def ref_at(account: Account, place: Place, uidvalidity: int, envelope: Envelope) -> Ref:
    return Ref(
        uid=place.uid,
        uidvalidity=uidvalidity,
        account_tag=account_tag(account.key),
        mailbox_tag=mailbox_tag(account.key, place.mailbox.wire_name),
        stamp=stamp(envelope.message_id),
        small=envelope.size <= SMALL_MESSAGE_BYTES,
    )


def ref_of_subject(opened: OpenAccount, subject: Subject) -> Ref:
    key = opened.account.key
    tags = account_tag(key), mailbox_tag(key, opened.store.wire_name(subject.mailbox))
    small = subject.size <= SMALL_MESSAGE_BYTES
    return Ref(subject.uid, subject.uidvalidity, *tags, subject.stamp, small)


def heading(account: Account, hit: Hit, *, name_account: bool, name_mailbox: bool) -> Heading:
    envelope, first = hit.envelope, hit.place.mailbox
    others = {
        mailbox.name: None
        for mailbox, _ in hit.places
        if mailbox != first and mailbox.kind is not Kind.VIEW
    }
    return Heading(
        ref=str(ref_at(account, hit.place, hit.uidvalidity, envelope)),
        date=iso_time(envelope.date),
        from_=person(envelope.sender),
        subject=shortened(envelope.subject, 500),
        unread=SEEN not in hit.flags,
        starred=FLAGGED in hit.flags,
        answered=ANSWERED in hit.flags,
        account=account.name if name_account else "",
        mailbox=first.name if name_mailbox else "",
        also_in=tuple(others)[:_MOST_LABELS],
    )


def summary(
    account: Account, hit: Hit, *, name_account: bool, name_mailbox: bool, snippet: str = ""
) -> Summary:
    common = heading(account, hit, name_account=name_account, name_mailbox=name_mailbox)
    count = hit.envelope.attachment_count
    return Summary(**vars(common), attachments=count or None, snippet=snippet)


def iso_time(seconds: float) -> str:
    """In this machine's time zone, as a mail app would show it."""
    moment = datetime.fromtimestamp(max(seconds, 86400)).astimezone()
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def person(text: str) -> str:
    """Cut in the name, so that a long name cannot push the address out of sight."""
    name, bracket, address = text.rpartition(" <")
    return f"{shortened(name, 150)}{bracket}{shortened(address, 320)}"
