"""SEARCH and X-GM-RAW. Gmail matches whole words of decoded text, not substrings."""

import email.utils
import operator
import re
from collections import deque
from datetime import date, datetime

from tests.rig.gmail.store import Account, Mailbox, Message
from tests.rig.gmail.wire import Bad, positions

_FLAGS = ("ANSWERED", "DELETED", "DRAFT", "FLAGGED", "SEEN")
_ORDER = {"BEFORE": operator.lt, "ON": operator.eq, "SINCE": operator.ge}
_PEOPLE_AND_SUBJECT = ("from", "to", "cc", "bcc", "subject")
_RAW_TOKEN = re.compile(r'[()]|-|(?:"[^"]*"|[^\s()"])+')
# Chinese and Japanese are written without spaces, so each character counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


class Search:
    """Turns search keys into a test of one message. `view` is the session's list of UIDs."""

    def __init__(self, account: Account, mailbox: Mailbox, view: list[int]):
        self._account = account
        self._mailbox = mailbox
        self._view = view
        self._utf8 = False
        self.uses_modseq = False

    def compile(self, keys: list):
        keys = deque(keys)
        if str(keys[0]).upper() == "CHARSET":
            keys.popleft()
            self._utf8 = keys.popleft().upper() == "UTF-8"
        tests = [self._key(keys)]
        while keys:
            tests.append(self._key(keys))
        return _all(tests)

    def _text(self, keys: deque) -> str:
        return keys.popleft().encode("latin-1").decode("utf-8" if self._utf8 else "ascii")

    def _key(self, keys: deque):
        key = keys.popleft()
        if isinstance(key, list):
            return self.compile(key)
        match key := key.upper():
            case "ALL" | "OLD":
                return lambda _: True
            case "NEW" | "RECENT":  # Gmail has no \Recent.
                return lambda _: False
            case "NOT":
                return _not(self._key(keys))
            case "OR":
                return _any([self._key(keys), self._key(keys)])
            case "KEYWORD":
                return self._flag(keys.popleft())
            case "UNKEYWORD":
                return _not(self._flag(keys.popleft()))
            case _ if key in _FLAGS:
                return self._flag(f"\\{key}")
            case _ if key.removeprefix("UN") in _FLAGS:
                return _not(self._flag(f"\\{key[2:]}"))
            case _ if key.lower() in _PEOPLE_AND_SUBJECT:
                return _has_words(self._text(keys), key.lower())
            case "BODY":
                return _has_words(self._text(keys), ":body")
            case "TEXT":
                return _has_words(self._text(keys), ":header", ":body")
            case "HEADER":
                name, text = keys.popleft().lower(), self._text(keys)
                return _has_words(text, name) if text else lambda m: name in m.root.fields
            case _ if key.removeprefix("SENT") in _ORDER:
                day = datetime.strptime(keys.popleft(), "%d-%b-%Y").date()
                compare = _ORDER[key.removeprefix("SENT")]
                if key in _ORDER:
                    return lambda m: compare(m.arrived.date(), day)
                return lambda m: compare(_sent_on(m), day)
            case "LARGER" | "SMALLER":
                size = int(keys.popleft())
                compare = operator.gt if key == "LARGER" else operator.lt
                return lambda m: compare(len(m.root.raw), size)
            case "MODSEQ":
                self.uses_modseq, modseq = True, int(keys.popleft())
                return lambda m: m.modseq >= modseq
            case "X-GM-MSGID" | "X-GM-THRID":
                number = int(keys.popleft())
                return lambda m: (m.id if key == "X-GM-MSGID" else m.thread) == number
            case "X-GM-LABELS":  # Here Gmail takes the name itself, not modified UTF-7.
                label = self._account.find_label(self._text(keys))
                return lambda m: label in m.labels
            case "X-GM-RAW":
                return self._raw_all(deque([*_RAW_TOKEN.findall(self._text(keys)), ")"]))
            case "UID":
                return self._at(positions(keys.popleft(), self._view))
        return self._at(positions(key, range(1, len(self._view) + 1)))

    def _at(self, places: list[int]):
        uids = {self._view[place] for place in places}
        return lambda m: m.uids[self._mailbox] in uids

    def _flag(self, flag: str):
        return lambda m: flag.lower() in map(str.lower, self._account.flags(m, self._mailbox))

    def _raw_all(self, tokens: deque):
        """Terms up to the closing parenthesis. In Gmail, OR binds tighter than a space."""
        tests = []
        while tokens[0] != ")":
            choices = [self._raw_term(tokens)]
            while tokens[0] == "OR":
                tokens.popleft()
                choices.append(self._raw_term(tokens))
            tests.append(_any(choices))
        tokens.popleft()
        return _all(tests)

    def _raw_term(self, tokens: deque):
        token = tokens.popleft()
        if token == "-":
            return _not(self._raw_term(tokens))
        if token == "(":
            return self._raw_all(tokens)
        name, value = re.fullmatch(r"(?s)(?:(\w+):)?(.*)", token).groups()
        value = value.replace('"', "")
        match name and name.lower(), value.lower():
            case None, _:
                return _has_words(value, ":body", ":filename", *_PEOPLE_AND_SUBJECT)
            case field, text if field in _PEOPLE_AND_SUBJECT and text:
                return _has_words(text, field)
            case "list", text if text:
                return _has_words(text, "list-id")
            case "filename", text if text:
                return _has_words(text, ":filename")
            case "has", "attachment":
                return lambda m: bool(_words_of(m, ":filename").strip())
            case "rfc822msgid", _:
                return lambda m: (m.root.get("message-id") or "").strip("<>") == value.strip("<>")
        # Gmail knows many more. An empty result would hide that the model does not.
        raise Bad(f"The Gmail model does not know the search term {token!a}")


def _all(tests):
    return lambda message: all(test(message) for test in tests)


def _any(tests):
    return lambda message: any(test(message) for test in tests)


def _not(test):
    return lambda message: not test(message)


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _has_words(text: str, *fields: str):
    phrase = _words(text)
    return lambda m: bool(phrase.strip()) and any(phrase in _words_of(m, one) for one in fields)


def _words_of(message: Message, field: str) -> str:
    """The words of a header field, or of ":header", ":body" or ":filename"."""
    if field not in message.words:
        root = message.root
        match field:
            case ":header":
                texts = map(root.readable, root.fields)
            case ":body":
                texts = (leaf.text for leaf in root.leaves())
            case ":filename":
                texts = (leaf.filename for leaf in root.leaves())
            case _:
                texts = [root.readable(field)]
        message.words[field] = _words(" ".join(texts))
    return message.words[field]


def _sent_on(message: Message) -> date:
    try:
        return email.utils.parsedate_to_datetime(message.root.get("date")).date()
    except ValueError:
        return message.arrived.date()
