"""Changing mail. `engine` journals and checks each step; the organizers know each provider."""

from mailgw.mailstore.changes.folders import Folders
from mailgw.mailstore.changes.gmail import Gmail
from mailgw.mailstore.changes.organizer import Organizer
from mailgw.mailstore.changes.proton import Proton
from mailgw.mailstore.session import Session
from mailgw.model.mailbox import Semantics

_ORGANIZERS: dict[Semantics, type[Folders | Proton | Gmail]] = {
    Semantics.FOLDERS: Folders,
    Semantics.PROTON: Proton,
    Semantics.GMAIL: Gmail,
}


def organizer_for(session: Session) -> Organizer:
    return _ORGANIZERS[session.directory.semantics](session)
