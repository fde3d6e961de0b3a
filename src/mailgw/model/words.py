"""What counts as a word in a search, wherever mailgw does the matching itself."""

import re
import unicodedata

from mailgw.model.query import Text

# Scripts written without spaces: each character is a word, so any run of them can be found.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\U00020000-\U0003134f])"
)
# In Thaana and the scripts of South and South-East Asia a mark is a vowel, and so is no accent.
_MARKS_ARE_LETTERS = re.compile(
    "[\u0780-\u07bf\u0900-\u109f\u1700-\u17ff\u1900-\u1aaf\u1b00-\u1c4f\ua800-\uabff"
    "\U00011000-\U00011fff]"
)
_KANA_VOICING = "\u3099\u309a"
_JOINER = "\u200d"
# Letters whose stroke or ligature Unicode does not decompose.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"}
_NOT_PLAIN = re.compile(f"[{''.join(_PLAIN)}]")
_WORD = re.compile(r"[^\x00-/:-`{-\x7f]+")  # As FTS5's ascii tokenizer splits folded text.
# C++ and C# are other words than C, so their signs become a last letter.
_SIGNS = {
    "++": (re.compile(r"\+\+(?<=(?<![^\W_])[a-z]\+\+)"), "\uff0b "),
    "#": (re.compile(r"#(?<=(?<![^\W_])[a-z]#)(?![a-z])"), "\uff03 "),
}
# A pattern that begins with a repeat is searched for several times more slowly.
_NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
_SEPARATORS = re.compile(r"[^\w\x00-\x7f]")


def fold(text: str) -> str:
    """Lower case without accents. Beyond ASCII, only characters of words remain."""
    if not text.isascii():
        lines = text.split("\n")  # Most are ASCII even so, which a string knows without a search.
        text = "\n".join(
            [line if line.isascii() else _NOT_ASCII.sub(_fold_run, line) for line in lines]
        )
    text = text.lower()
    for sign, (pattern, letter) in _SIGNS.items():
        if sign[0] in text:
            text = pattern.sub(letter, text)
    return text


def _fold_run(run: re.Match[str]) -> str:
    # Compatibility forms come after the split, or the sign in "Acme™" would join the word.
    text = _SEPARATORS.sub(_separate, run[0])
    if text.isspace():  # Most runs are a quotation mark or a dash.
        return text
    text = _SEPARATORS.sub(_separate, unicodedata.normalize("NFKD", text).casefold())
    text = _NOT_PLAIN.sub(lambda letter: _PLAIN[letter[0]], unicodedata.normalize("NFC", text))
    return " ".join(_UNSPACED.split(text))


def _separate(found: re.Match[str]) -> str:
    character = found[0]
    if not unicodedata.category(character).startswith("M"):
        return "" if character == _JOINER else " "
    return character if character in _KANA_VOICING or _MARKS_ARE_LETTERS.match(character) else ""


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def is_prefix(term: Text) -> bool:
    """Whether its last word may go on, as it cannot in `50%` or `ada@`."""
    last = term.text[-1:]
    return not term.phrase and (last == "*" or unicodedata.category(last)[0] in "LMN")


def contains(text: str, term: Text) -> bool:
    wanted = words(term.text)
    if not wanted:
        return term.text in text
    return f" {' '.join(wanted)}{'' if is_prefix(term) else ' '}" in f" {' '.join(words(text))} "
