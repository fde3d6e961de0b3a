"""Whether Sent shows that the owner has written to an address."""

from collections.abc import Collection, Sequence

from mailgw.imap.commands import Syntax
from mailgw.imap.replies import section_of
from mailgw.mailstore.criteria import Criteria, either, search_command
from mailgw.mailstore.envelopes import fetch
from mailgw.mailstore.session import Session
from mailgw.message.compose.recipients import key
from mailgw.message.headers import Headers
from mailgw.model.mailbox import Place
from mailgw.model.roles import Role

_FIELDS = ("TO", "CC", "BCC")
_NEWEST_MATCHES = 200


async def written_to(addresses: Sequence[str], session: Session) -> Collection[str] | None:
    """Those of the addresses that a letter in Sent went to; None if Sent cannot be searched."""
    sent = session.directory.with_role(Role.SENT)
    if sent is None:
        return None
    # GreenMail compares TO with the whole field, and Gmail's HEADER knows few fields.
    prefix = "" if session.offers("X-GM-EXT-1") else "HEADER "
    keys: list[Criteria] = [
        [Syntax(prefix + field), address] for address in addresses for field in _FIELDS
    ]
    step = 20 * len(_FIELDS)
    searches = [either(keys[start : start + step]) for start in range(0, len(keys), step)]
    visits = await session.visit([(sent, [search_command(session, one)]) for one in searches])
    uids = [sorted(one.replies.check(f"search {sent.name}").found()) for one in visits]
    # SEARCH matches substrings: bob@example.co would pass for bob@example.com.
    places = {Place(sent, uid) for found in uids for uid in found[-_NEWEST_MATCHES:]}
    fetched = await fetch(session, {f"UID BODY.PEEK[HEADER.FIELDS ({' '.join(_FIELDS)})]": places})
    letters = [Headers.parse(section_of(one, "HEADER.FIELDS") or b"") for one in fetched.values()]
    known = {key(to.address) for one in letters for name in _FIELDS for to in one.addresses(name)}
    found = [address for address in addresses if key(address) in known]
    rest = [address for address in addresses if address not in found]
    if found and rest and any(len(matches) > _NEWEST_MATCHES for matches in uids):
        found += await written_to(rest, session) or ()  # A frequent one may have hidden them.
    return found
