"""Tap hooks that turn Dovecot into a poorer server.

Dovecot obeys extensions that it does not advertise, so hiding a capability proves nothing. These
filters also answer BAD, as a server without the extension would.
"""

import re

from tests.rig.tap import Answer, Command, Tap

# The words below are those of RFC 3501, section 9.
_COMMANDS = {
    *("CAPABILITY", "NOOP", "LOGOUT", "STARTTLS", "AUTHENTICATE", "LOGIN", "SELECT", "EXAMINE"),
    *("CREATE", "DELETE", "RENAME", "SUBSCRIBE", "UNSUBSCRIBE", "LIST", "LSUB", "STATUS"),
    *("APPEND", "CHECK", "CLOSE", "EXPUNGE", "SEARCH", "FETCH", "STORE", "COPY"),
    *("UID SEARCH", "UID FETCH", "UID STORE", "UID COPY"),
}
_SEARCH_KEYS_WITH_ARGUMENT = (
    "BCC|BEFORE|BODY|CC|FROM|KEYWORD|LARGER|ON|SENTBEFORE|SENTON|SENTSINCE|SINCE|SMALLER|SUBJECT"
    "|TEXT|TO|UNKEYWORD"
)
_SEARCH_KEYS = "ALL|NEW|OLD|RECENT|NOT|OR|UID|(?:UN)?(?:ANSWERED|DELETED|DRAFT|FLAGGED|SEEN)"
_RESPONSE_CODES = {
    *(b"ALERT", b"BADCHARSET", b"CAPABILITY", b"PARSE", b"PERMANENTFLAGS", b"READ-ONLY"),
    *(b"READ-WRITE", b"TRYCREATE", b"UIDNEXT", b"UIDVALIDITY", b"UNSEEN"),
}
_LIST_ATTRIBUTES = {b"\\noinferiors", b"\\noselect", b"\\marked", b"\\unmarked"}
_CAPABILITIES = {b"IMAP4rev1", b"STARTTLS", b"LOGINDISABLED", b"AUTH=PLAIN"}

# The grammar is matched after each quoted string and literal has become "S".
_STRING = r"[^ (){]+"
_SET = r"[\d*:,]+"
_FETCH_ITEM = (
    r"(?:ENVELOPE|FLAGS|INTERNALDATE|UID|RFC822(?:\.HEADER|\.SIZE|\.TEXT)?|BODY(?:STRUCTURE)?"
    r"|BODY(?:\.PEEK)?\[[^\]]*\](?:<\d+\.\d+>)?)"
)
_STATUS_ITEM = "(?:MESSAGES|RECENT|UIDNEXT|UIDVALIDITY|UNSEEN)"
_SEARCH_KEY = (
    rf"\(*(?:HEADER {_STRING} {_STRING}|(?:{_SEARCH_KEYS_WITH_ARGUMENT}) {_STRING}"
    rf"|{_SEARCH_KEYS}|{_SET})\)*"
)
_ARGUMENTS = {
    **dict.fromkeys(("AUTHENTICATE", "SELECT", "EXAMINE", "CREATE", "DELETE"), f" {_STRING}"),
    **dict.fromkeys(("SUBSCRIBE", "UNSUBSCRIBE"), f" {_STRING}"),
    **dict.fromkeys(("LOGIN", "RENAME", "LIST", "LSUB"), f" {_STRING} {_STRING}"),
    "STATUS": rf" {_STRING} \({_STATUS_ITEM}(?: {_STATUS_ITEM})*\)",
    "APPEND": rf" {_STRING}(?: \([^()]*\))?(?: S)? S",
    "SEARCH": rf"(?: CHARSET {_STRING})?(?: {_SEARCH_KEY})+",
    "FETCH": rf" {_SET} (?:ALL|FULL|FAST|{_FETCH_ITEM}|\({_FETCH_ITEM}(?: {_FETCH_ITEM})*\))",
    "STORE": rf" {_SET} [+-]?FLAGS(?:\.SILENT)? .+",
    "COPY": f" {_SET} {_STRING}",
}


def hide_move(tap: Tap) -> None:
    tap.answer(r"^(UID )?MOVE ", "BAD Unknown command", times=None)
    tap.response_hooks.append(lambda response: _advertise(response, lambda name: name != b"MOVE"))


def hide_extensions(tap: Tap) -> None:
    tap.command_hooks.append(_refuse_extension)
    tap.response_hooks += [
        lambda response: _advertise(response, _CAPABILITIES.__contains__),
        _strip_response_code,
        _strip_list_attributes,
    ]


def _refuse_extension(command: Command) -> Answer | None:
    if command.name not in _COMMANDS:
        return Answer("BAD Unknown command")
    # Eight-bit text needs a literal. A "{1+}" or "~{1}" stays, and fails the grammar.
    arguments = re.sub(r'"(?:[^"\\]|\\.)*"|(?<!~)\{\d+\}', "S", command.text[len(command.name) :])
    grammar = _ARGUMENTS.get(command.name.removeprefix("UID "), "")
    if not command.text.isascii() or not re.fullmatch(grammar, arguments, re.IGNORECASE):
        return Answer("BAD Invalid arguments")
    return None


def _advertise(response: bytes, keep) -> bytes:
    return _keep_words(rb"(?:\* |\S+ OK \[)CAPABILITY ([^\]\r]*)", response, keep)


def _strip_list_attributes(response: bytes) -> bytes:
    pattern = rb"\* (?:LIST|LSUB) \(([^)]*)"
    return _keep_words(pattern, response, lambda name: name.lower() in _LIST_ATTRIBUTES)


def _keep_words(pattern: bytes, response: bytes, keep) -> bytes:
    if not (found := re.match(pattern, response)):
        return response
    kept = b" ".join(filter(keep, found[1].split()))
    return response[: found.start(1)] + kept + response[found.end(1) :]


def _strip_response_code(response: bytes) -> bytes:
    found = re.match(rb"(\S+ (?:OK|NO|BAD|BYE) )\[([^\] ]+)[^\]]*\] ?", response)
    if not found or found[2] in _RESPONSE_CODES:
        return response
    return found[1] + response[found.end() :]
