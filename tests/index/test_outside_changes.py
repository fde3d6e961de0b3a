"""Whatever other mail apps do, the index's answers equal the truth on the server."""

import os
import random
import re

import pytest

from tests.mail import ANSWERED, DELETED, FLAGGED, SEEN, add_label, move, put, set_flags, settle

SEEDS = range(int(os.environ.get("OUTSIDE_SEEDS", "2" if os.environ.get("ALL_TESTS") else "1")))
WORDS = ["apple", "birch", "cedar", "dahlia"]
STATES = {"read": SEEN, "starred": FLAGGED, "answered": ANSWERED}


class Outside:
    """Another mail app. A subject holds the day of arrival and the words of the text."""

    def __init__(self, user, chance):
        self.user, self.chance, self.count = user, chance, 0
        self.folders = ["INBOX", user.folder("One"), user.path("trash")]
        self.label = user.label("Tag")

    def deliver(self):
        self.count += 1
        day, words = self.chance.randint(1, 9), " ".join(self.chance.sample(WORDS, 2))
        flags = [flag for flag in (SEEN, FLAGGED) if self.chance.random() < 0.4]
        folder = self.chance.choice(self.folders)
        put(
            self.user,
            f"m{self.count} d{day} x{words.replace(' ', 'x')}",
            folder,
            on=day,
            text=words,
            flags=flags,
        )

    def change(self):
        user, chance = self.user, self.chance
        folder = chance.choice(self.folders)
        held = [one for one in user.messages(folder) if DELETED not in one.flags]
        action = chance.choice(
            ["deliver", "expunge", "flag", "unflag", "move", "label", "rename", "reset", "mark"]
        )
        if action == "deliver" or not held:
            return self.deliver()
        message = chance.choice(held)
        if action == "move":
            move(
                user,
                folder,
                message.uid,
                chance.choice([one for one in self.folders if one != folder]),
            )
        elif action == "label":
            add_label(user, folder, message.uid, self.label)
        elif action == "flag":
            set_flags(user, folder, message.uid, chance.choice(list(STATES.values())))
        elif action == "reset":
            user.reset_uidvalidity(folder)
        elif action in ("mark", "expunge"):
            set_flags(user, folder, message.uid, DELETED)
        with user.imap() as client:
            client.select_folder(folder)
            if action == "unflag":
                client.remove_flags([message.uid], [SEEN, FLAGGED])
            elif action == "expunge":
                client.expunge()
            elif action == "rename":
                client.select_folder("INBOX")
                client.rename_folder(self.folders[1], self.folders[1] + "r")
                self.folders[1] += "r"
        return settle(user)

    def truth(self):
        """Each live copy as (subject, mailbox, flags)."""
        return [
            (one.subject, mailbox, one.flags)
            for mailbox in self.user.mailboxes()
            for one in self.user.messages(mailbox)
            if DELETED not in one.flags
        ]

    def question(self):
        word, state, day = (
            self.chance.choice(WORDS),
            self.chance.choice(list(STATES)),
            self.chance.randint(2, 9),
        )
        terms = {
            word: lambda subject, _box, _flags: word in subject,
            f"-{word}": lambda subject, _box, _flags: word not in subject,
            f"is:{state}": lambda _subject, _box, flags: STATES[state] in flags,
            "is:unread": lambda _subject, _box, flags: SEEN not in flags,
            f"after:2025-03-0{day}": lambda subject, _box, _flags: (
                int(re.search(r"d(\d)", subject)[1]) >= day
            ),
            "in:inbox": lambda _subject, box, _flags: box == "INBOX",
        }
        chosen = self.chance.sample(list(terms), self.chance.randint(1, 2))
        return " ".join(chosen), lambda copy: all(terms[one](*copy) for one in chosen)


@pytest.mark.servers("dovecot", "dovecot-bare", "gluon")
@pytest.mark.parametrize("seed", SEEDS)
async def test_answers_equal_the_truth(user, assistant, seed):
    outside = Outside(user, random.Random(seed))
    for _ in range(6):
        outside.deliver()
    for _ in range(12):
        for _ in range(outside.chance.randint(1, 3)):
            outside.change()
        truth = outside.truth()
        for _ in range(3):
            query, holds = outside.question()
            result = await assistant.call(
                "search_messages", query=f"{query} in:anywhere", limit=100
            )
            found = result.get("messages", [])
            expected = {copy[0] for copy in truth if holds(copy)}
            assert sorted(one["subject"] for one in found) == sorted(expected), query
            assert (result["total"], result.get("matched_by")) == (len(expected), None)
            for one in found:
                shown = ("unread" not in one, "starred" in one)
                copies = [
                    flags for *place, flags in truth if place == [one["subject"], one["mailbox"]]
                ]
                assert shown in [(SEEN in flags, FLAGGED in flags) for flags in copies]


@pytest.mark.servers("dovecot", "gluon", "gmail")
@pytest.mark.parametrize("seed", SEEDS)
async def test_the_index_and_the_server_give_the_same_results(user, connect, seed):
    outside = Outside(user, chance := random.Random(seed))
    for _ in range(12):
        outside.deliver()
    for _ in range(4):  # Copies on plain folders, whose flags then go their own ways.
        if held := user.messages(folder := chance.choice(outside.folders[:2])):
            add_label(user, folder, uid := chance.choice(held).uid, outside.label)
            set_flags(user, folder, uid, chance.choice([SEEN, FLAGGED]))
    both = [await connect(user, index=index) for index in ("on", "off")]
    for _ in range(10):
        outside.change()
        form = chance.choice(["({}) OR ({})", "-({} {})", "({}) OR -({})"])
        query = form.format(outside.question()[0], outside.question()[0])
        group_by = chance.choice(["sender", "mailbox", "month"])
        indexed, served = [await _results(one, query, group_by) for one in both]
        assert indexed == served, query


async def _results(assistant, query, group_by):
    counts = await assistant.call("count_messages", query=query, group_by=group_by)
    found = await assistant.every_page("search_messages", query=query, limit=4)
    for one in found:  # After the rig's reset, Dovecot may keep the old UIDs for an open session.
        del one["ref"]
    return found, counts["total"], counts.get("groups")
