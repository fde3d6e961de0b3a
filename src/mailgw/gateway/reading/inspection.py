"""Looking behind a message: its links, who really sent it, and how its HTML will show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from mailgw.gateway.gateway import Gateway
from mailgw.gateway.reading import link_check
from mailgw.gateway.reading.read import parsed_message
from mailgw.message.auth import Authentication, authentication, derived_ids
from mailgw.message.compatibility import Compatibility, compatibility
from mailgw.message.links import Link, links
from mailgw.model.errors import InvalidInput, Refused
from mailgw.model.results import RESULT_CHARACTERS, as_many_as_fit, shortened, to_json

CHECKS = ("links", "auth", "html")
_GAP_CHARACTERS = 6000


@dataclass(frozen=True)
class Inspection:
    auth: Authentication | None = None
    html: Compatibility | None = None
    links: Sequence[Link | link_check.LinkStatus] = ()
    next_offset: int | None = None


async def inspect_message(
    gateway: Gateway, ref: str, checks: Collection[str], offset: int
) -> Inspection:
    wanted = {name.strip().lower() for text in checks for name in text.split(",")} or set(CHECKS)
    if not wanted <= set(CHECKS):
        raise InvalidInput(f"`checks` takes only {', '.join(CHECKS)}. Leave it out for all three.")
    opened, message = await parsed_message(gateway, ref)
    account, result = opened.account, Inspection()
    if "auth" in wanted and not offset:
        own = account.profile.authserv_ids or derived_ids(account.imap.host, account.email)
        result = replace(result, auth=authentication(message.headers, own))
    if "html" in wanted and not offset and (html := compatibility(message)):
        gaps = tuple(as_many_as_fit(html.gaps, _GAP_CHARACTERS))
        result = replace(result, html=replace(html, gaps=gaps))
    if "links" not in wanted:
        return result
    found = [
        replace(
            link, url=shortened(link.url, link_check.MAX_URL_LENGTH), text=shortened(link.text, 200)
        )
        for link in links(message)
    ]
    shown = as_many_as_fit(found[offset:], RESULT_CHARACTERS - len(to_json(result)))
    end = offset + len(shown)
    return replace(result, links=shown, next_offset=end if end < len(found) else None)


async def check_links(gateway: Gateway, ref: str, offset: int) -> Inspection:
    opened, message = await parsed_message(gateway, ref)
    if not opened.account.check_links:
        raise Refused(
            f"The owner has not enabled `check_links` for account {opened.account.name}. "
            "inspect_message lists the links without requesting them."
        )
    urls = list(dict.fromkeys(link.url for link in links(message)))
    batch = urls[offset : offset + link_check.MAX_LINKS]
    statuses = await link_check.check_links(batch, opened.account.link_hosts)
    shown = as_many_as_fit(
        replace(one, url=shortened(one.url, 250), final_url=shortened(one.final_url, 250))
        for one in statuses
    )
    end = offset + len(shown)
    return Inspection(links=shown, next_offset=end if end < len(urls) else None)
