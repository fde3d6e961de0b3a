"""What counts as a word in a search, wherever mailgw does the matching itself."""

import re
import unicodedata

from mailgw.model.query import Text

# Scripts written without spaces: each character is a word, so any run of them can be found.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\U00020000-\U0003134f])"
)
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
# Letters whose stroke or ligature Unicode does not decompose.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"}
_NOT_PLAIN = re.compile(f"[{''.join(_PLAIN)}]")
_WORD = re.compile(r"[^\W_]+")
# A pattern that begins with a repeat is searched for several times more slowly.
_NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
_SEPARATORS = re.compile(r"[^\w\x00-\x7f]")


def fold(text: str) -> str:
    """Lower case without accents. Beyond ASCII, only characters of words remain."""
    if text.isascii():
        return text.lower()
    lines = text.split("\n")  # Most are ASCII even so, which a string knows without a search.
    return "\n".join(
        [line if line.isascii() else _NOT_ASCII.sub(_fold_run, line) for line in lines]
    ).lower()


def _fold_run(run: re.Match[str]) -> str:
    # Compatibility forms come after the split, or the sign in "Acme™" would join the word.
    text = _SEPARATORS.sub(_separate, run[0])
    if text.isspace():  # Most runs are a quotation mark or a dash.
        return text
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    text = _NOT_PLAIN.sub(lambda letter: _PLAIN[letter[0]], unicodedata.normalize("NFC", text))
    return " ".join(_UNSPACED.split(_SEPARATORS.sub(" ", text)))


def _separate(character: re.Match[str]) -> str:
    return character[0] if unicodedata.category(character[0]) == "Mn" else " "


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def contains(text: str, term: Text) -> bool:
    wanted = words(term.text)
    if not wanted:
        return term.text in text
    return f" {' '.join(wanted)}{' ' if term.phrase else ''}" in f" {' '.join(words(text))} "
