from dataclasses import replace

import pytest

from mailgw.accounts.account import Account, Endpoint
from mailgw.accounts.profile import load_profile
from mailgw.imap.replies import Listed
from mailgw.mailstore.directory import Directory, wire_name_of
from mailgw.model.errors import ConfigError
from mailgw.model.roles import Role


def directory(*entries, delimiter="/", profile="generic", **settings):
    """Each entry is a name, or a name and its attribute."""
    account = Account(
        name="test",
        email="me@example.com",
        username="me",
        profile=load_profile(profile),
        imap=Endpoint("imap", "127.0.0.1", 993, "tls"),
    )
    pairs = [one if isinstance(one, tuple) else (one,) for one in ("INBOX", *entries)]
    listed = [Listed(wire_name_of(name), delimiter, frozenset(marks)) for name, *marks in pairs]
    return Directory(replace(account, **settings), listed, frozenset(), "ready")


def roles(found):
    return {one.role.value: one.name for one in found.mailboxes if one.role}


def test_roles_come_from_attributes_then_names_and_the_owner_overrides_both():
    entries = (
        "Sent",
        ("Postausgang", "\\sent"),
        "Papierkorb",
        "Éléments envoyés",
        "Old/Drafts",
        "Mine",
    )
    assert roles(directory(*entries)) == {
        "inbox": "INBOX",
        "sent": "Postausgang",
        "trash": "Papierkorb",
    }
    assert roles(directory(*entries, roles={Role.SENT: "mine"}))["sent"] == "Mine"
    with pytest.raises(ConfigError, match=r"roles\.sent"):
        directory(*entries, roles={Role.SENT: "Missing"})


def test_roles_under_an_inbox_prefix():
    found = directory("INBOX.Gesendet", "INBOX.已删除", delimiter=".")
    assert roles(found) == {"inbox": "INBOX", "sent": "INBOX.Gesendet", "trash": "INBOX.已删除"}


def test_semantics_do_not_follow_the_profiles_name():
    assert directory("Folders/a", "Labels/b", profile="proton-bridge").semantics == "folders"
    bridge = [("INBOX", "\\noinferiors"), ("Folders", "\\noselect"), ("Labels", "\\noselect")]
    assert directory(*bridge).semantics == "proton"


def test_an_exclusion_covers_children_unlisted_parents_and_every_reading_of_a_name():
    found = directory(
        "Privé/Tax", "Privée", "A/Health", "B/Health", exclude=("prive\u0301", "Health")
    )
    assert [one.name for one in found.mailboxes] == ["INBOX", "Privée"]
