"""Tools that read mail."""

from typing import Annotated, Literal

from mailgw.gateway.gateway import Gateway
from mailgw.model.errors import InvalidInput
from mailgw.server.tool import AtLeast, tool
from mailgw.server.tools.arguments import Cursor, Offset

AttachmentId = Annotated[str, "From the message's attachments"]


@tool()
async def get_message(
    gateway: Gateway,
    ref: str = "",
    latest: Annotated[bool, "Instead of a ref: the newest message in the inbox"] = False,
    account: Annotated[str, "With latest"] = "",
    view: Literal["text", "html", "headers", "source"] = "text",
    offset: Offset = 0,
) -> object:
    """Read a message as a person would see it, and list its attachments. It stays unread."""
    from mailgw.gateway.reading import read

    if bool(ref) == latest:
        raise InvalidInput("Give either `ref`, from a listing or search, or `latest`.")
    return await read.get_message(gateway, ref or read.LATEST, account, view, offset)


@tool()
async def get_thread(gateway: Gateway, ref: str, cursor: Cursor = "") -> object:
    """Read the whole conversation of a message, oldest first, across mailboxes, without
    repeated quotes (get_message has the untrimmed text)."""
    from mailgw.gateway.reading import threads

    return await threads.get_thread(gateway, ref, cursor)


@tool()
async def read_attachment(
    gateway: Gateway,
    ref: str,
    id: AttachmentId,
    offset: Offset = 0,
    page: Annotated[int, "next_page, for more images of a scan", AtLeast(1)] = 1,
) -> object:
    """Read an attachment: the text of PDF, Office, ODF, RTF, CSV, HTML, calendar, contact and
    mail files, or an image for pictures and scans."""
    from mailgw.gateway.reading import attachments

    return await attachments.read_attachment(gateway, ref, id, offset, page)


@tool(read_only=False, idempotent=False)
async def save_attachment(gateway: Gateway, ref: str, id: AttachmentId) -> object:
    """Save an attachment as a new file in the account's attachments folder."""
    from mailgw.gateway.reading import attachments

    return await attachments.save_attachment(gateway, ref, id)


@tool()
async def inspect_message(
    gateway: Gateway,
    ref: str,
    checks: Annotated[tuple[str, ...], "Any of links, auth, html. Default: all"] = (),
    offset: Offset = 0,
) -> object:
    """Look behind a message. links: every link in full, none requested. auth: SPF, DKIM and
    DMARC as the user's provider recorded them. html: features that mail clients lack."""
    from mailgw.gateway.reading import inspection

    return await inspection.inspect_message(gateway, ref, checks, offset)


@tool(read_only=False, idempotent=False, open_world=True, enabled=lambda one: one.check_links)
async def check_links(gateway: Gateway, ref: str, offset: Offset = 0) -> object:
    """Request each link of a message and report its status. The sender can see the requests,
    and one may use up a single-use link."""
    from mailgw.gateway.reading import inspection

    return await inspection.check_links(gateway, ref, offset)
