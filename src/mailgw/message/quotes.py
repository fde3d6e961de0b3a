"""Drops the quotes in a reply that earlier messages of the thread already hold.

Quoting rewraps lines and changes markup, so texts are compared as runs of words. Looking like a
quote is never enough to be dropped: an answer typed inside one is new text, and stays.
"""

import re
from itertools import groupby

from mailgw.message.html.shortening import MARK, NOTE

_RUN = 4  # Words that must match in a row.
_CONTEXT_LINES = 3
_CONTEXT_CHARACTERS = 300

# Link targets and picture names, which each client writes in its own way.
_MARKUP = re.compile(
    rf"<(?:https?|mailto|tel):[^<>\s]*>|\[(?:cid|image):[^][]*\]|{re.escape(MARK)}"
)
_WORD = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
_WROTE = re.compile(
    r"\b(?:wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|kirjoitti"
    r"|napisał|pisze|napsal|írta|yazdı|a scris|έγραψε|написала?|пишет|menulis|đã viết)\b"
    r"|写道|寫道|書きました|작성|כתב|كتب",
    re.IGNORECASE,
)
_DATED_ADDRESS = re.compile(r"\d:\d\d.*\w@[\w.-]+>?\s?:$")
_PERSONAL = re.compile(r"\b(?:you|I|we|he|she|they)\b", re.IGNORECASE)
_OPENS_ATTRIBUTION = re.compile(r"(?:On|At|Am|Le|El|Em|Il|Op|Den|På|W dniu|Dne|在)\s.*\d|\d")
_FIELD = re.compile(r"\*{0,2}([^\W\d][\w .-]{0,20}?)\s?\*{0,2}[:：]")
_FROM = {"from", "von", "de", "da", "van", "från", "fra", "od", "от", "lähettäjä", "kimden"}
_FROM |= {"发件人", "寄件者", "差出人", "보낸 사람", "feladó"}
_SUBJECT = {"subject", "betreff", "objet", "asunto", "assunto", "oggetto", "onderwerp", "ämne"}
_SUBJECT |= {
    "emne",
    "temat",
    "předmět",
    "тема",
    "aihe",
    "konu",
    "tárgy",
    "主题",
    "主旨",
    "件名",
    "제목",
}
_RULE = re.compile(r"[-_=]{5,}|-{2,}[^-]{5,40}-{2,}")
_FORWARD = re.compile(
    r"(?:-{2,}[^-]{0,30}|begin |anfang der |début du message |inicio del mensaje )"
    r"(?:forwarded|returned|weitergeleitet|transféré|réexpédié|reenviado|encaminhad|inoltrato"
    r"|doorgestuurd|vidarebefordrat|пересылаемое|转发|転送)",
    re.IGNORECASE,
)
_FORWARD_SUBJECT = re.compile(r"\s*(?:\[[^]]*\]\s*)?(?:fwd?|wg|tr|rv|enc|i|转发)\s*[:：]", re.I)


class QuoteTrimmer:
    """Give `trim` a thread's messages, oldest first."""

    def __init__(self) -> None:
        self._runs: set[int] = set()
        self._short_lines: set[tuple[str, ...]] = set()

    def trim(self, text: str, subject: str = "") -> tuple[str, bool]:
        """The text less repeated quotes, and whether there were any. The text is remembered.

        Only its subject tells an Outlook forward from a reply.
        """
        lines = text.split("\n")
        words = [_words(line) for line in lines]
        dropped = set() if _FORWARD_SUBJECT.match(subject) else self._repeated(lines, words)
        self._remember(words)
        if not any(words[index] for index in dropped):
            return text, False
        kept = [line for index, line in enumerate(lines) if index not in dropped]
        return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip("\n"), True

    def _remember(self, words: list[list[str]]) -> None:
        self._runs.update(_runs([word for line in words for word in line]))
        for line in words:  # A quote of a few words is known by how its line begins or ends.
            for length in range(1, min(len(line) + 1, _RUN)):
                self._short_lines.update((tuple(line[:length]), tuple(line[-length:])))

    def _repeated(self, lines: list[str], words: list[list[str]]) -> set[int]:
        quoted, headings = _quoted_lines(lines)
        content = quoted - headings
        worded = (index for index in range(len(lines)) if words[index])
        known: set[int] = set()
        for is_quote, indexes in groupby(worded, key=content.__contains__):
            if is_quote:
                known |= self._known(list(indexes), words)
        dropped: set[int] = set()
        heading: list[int] = []
        passage: list[int] = []  # Known lines since the last new one.
        for index, line in enumerate([*lines, ""]):
            is_end = index == len(lines) or line.rstrip() == "--" or line == NOTE
            if index in known:
                passage += [*heading, index]
                heading = []
            elif index in headings:
                heading.append(index)
            elif not is_end and not words[index] and (index in quoted or not line.strip()):
                (heading if heading else passage).append(index)
            else:
                quotes = [line for line in passage if line in known]
                is_answered = not (is_end and index not in quoted)
                context = _context(quotes, lines) if is_answered else []
                if len(context) < len(quotes):
                    dropped.update(line for line in passage if not context or line < context[0])
                heading, passage = [], []
        return dropped

    def _known(self, content: list[int], words: list[list[str]]) -> set[int]:
        stream = [word for index in content for word in words[index]]
        if len(stream) < _RUN:
            return {index for index in content if tuple(words[index]) in self._short_lines}
        covered = bytearray(len(stream))
        for position, run in enumerate(_runs(stream)):
            if run in self._runs:
                covered[position : position + _RUN] = b"\1" * _RUN
        known, position = set(), 0
        for index in content:
            start, position = position, position + len(words[index])
            if all(covered[start:position]):
                known.add(index)
        return known


def _words(line: str) -> list[str]:
    return _WORD.findall(_MARKUP.sub(" ", line).lower())


def _runs(words: list[str]) -> list[int]:
    return list(map(hash, zip(*(words[offset:] for offset in range(_RUN)), strict=False)))


def _context(quotes: list[int], lines: list[str]) -> list[int]:
    """The end of a quote, which is what the next words answer."""
    context = quotes[-_CONTEXT_LINES:]
    while len(context) > 1 and sum(len(lines[index]) for index in context) > _CONTEXT_CHARACTERS:
        context.pop(0)
    return context


def _quoted_lines(lines: list[str]) -> tuple[set[int], set[int]]:
    """The lines that are quoted, and those that only introduce a quote. Forwards are neither."""
    bare = [line.lstrip("> \t").rstrip() for line in lines]
    quoted: set[int] = set()
    headings: set[int] = set()
    is_below_heading = False
    for index, line in enumerate(lines):
        is_marked = line.lstrip().startswith(">")
        if not is_marked and not is_below_heading and _FORWARD.match(bare[index]):
            break
        if index not in headings and (heading := _heading(lines, bare, index)):
            headings.update(heading)
            following = next(filter(str.strip, lines[heading.stop : heading.stop + 3]), "")
            is_below_heading |= not is_marked and not following.lstrip().startswith(">")
        if (is_marked or is_below_heading) and line != NOTE:
            quoted.add(index)
    return quoted, headings


def _heading(lines: list[str], bare: list[str], index: int) -> range:
    """The attribution, or Outlook's block of header fields, that line `index` belongs to."""
    line = bare[index]
    if line.endswith((":", "：")) and len(line) < 300:
        start = index
        # Gmail wraps a long attribution.
        if (
            index
            and not _OPENS_ATTRIBUTION.match(line)
            and _OPENS_ATTRIBUTION.match(bare[index - 1][:100])
        ):
            above = bare[index - 1]
            start -= above[-1] not in ".!?" and not above[0].isdigit()
        whole = " ".join(bare[start : index + 1])
        is_formula = _OPENS_ATTRIBUTION.match(whole) or "@" in whole or len(whole.split()) <= 4
        says_who = _WROTE.search(whole) and is_formula and not _PERSONAL.search(whole)
        if says_who or _DATED_ADDRESS.search(whole):
            return range(start, index + 1)
    if _field_name(line) not in _FROM:
        return range(0)
    for end in range(index + 1, min(index + 12, len(lines))):
        if not bare[end]:
            break
        if _field_name(bare[end]) in _SUBJECT:
            while end + 1 < len(lines) and _field_name(bare[end + 1]) in ("date", "to", "cc"):
                end += 1
            rule = next((i for i in (index - 1, index - 2) if i >= 0 and bare[i]), index)
            return range(rule if _RULE.fullmatch(bare[rule]) else index, end + 1)
    return range(0)


def _field_name(line: str) -> str:
    match = _FIELD.match(line)
    return match[1].lower() if match else ""
