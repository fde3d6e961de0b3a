"""Arguments that several tools share."""

from typing import Annotated

from mailgw.server.tool import AtLeast

AccountName = Annotated[str, "Needed only with several accounts"]
MailboxName = Annotated[str, "A role (inbox, sent, drafts, archive, trash, spam), path or name"]
QueryText = Annotated[str, "As in search_messages"]
Limit = Annotated[int, AtLeast(1)]
Cursor = Annotated[str, "next_cursor of the previous result"]
Offset = Annotated[int, "next_offset of the previous result", AtLeast(0)]
