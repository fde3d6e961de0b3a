"""Characters that take no room on a screen, and so can carry text past a reader."""

import re
import unicodedata

# Typography and debris: removed without comment.
_NOISE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200e\u200f\u202a-\u202c\u2066-\u2069\ud800-\udfff"
# The rest of Unicode's Default_Ignorable_Code_Point, and the annotation marks.
_CARRIERS = (
    r"\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200d\u202d\u202e\u2060-\u2065"
    r"\u206a-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3"
    r"\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_NOISE_RUN = re.compile(f"[{_NOISE}]+")
_CARRIER_RUN = re.compile(f"[{_CARRIERS}]+")
_SUSPECT = re.compile(rf"[{_NOISE}{_CARRIERS}\u2028\u2029]")
_PLAIN_ASCII = bytes([9, 10, *range(32, 127)])
_BLACK_FLAG = "\U0001f3f4"
# The only tag sequences that are drawn (UTS #51): England, Scotland and Wales.
_FLAG_TAGS = {
    "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"
    for region in ("gbeng", "gbsct", "gbwls")
}
# Arabic to Sinhala, Tibetan, Myanmar, Khmer, Mongolian and the Arabic presentation forms.
_JOINING_SCRIPT = re.compile(r"[\u0600-\u0dff\u0f00-\u109f\u1780-\u18af\ufb50-\ufdff\ufe70-\ufefc]")
_EMOJI = re.compile(r"[\u2190-\u2bff\U0001f000-\U0001faff]")


def strip_invisible(text: str) -> tuple[str, bool]:
    """The text as it is seen, and whether anything that could carry a message was removed."""
    # Bytes are sifted many times faster than a pattern can search.
    unusual = text.encode("utf-8", "surrogatepass").translate(None, _PLAIN_ASCII)
    if not unusual or not _SUSPECT.search(unusual.decode("utf-8", "surrogatepass")):
        return text, False
    text = _NOISE_RUN.sub("", text.lstrip("\ufeff"))
    seen = _CARRIER_RUN.sub(_keep_if_needed, text)
    return seen.replace("\u2028", "\n").replace("\u2029", "\n"), len(seen) < len(text)


def one_line(text: str) -> str:
    """Visible text that cannot start a new line in a list, a prompt or a terminal."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return " ".join(strip_invisible(" ".join(text.splitlines()))[0].split("\t")).strip()


def _keep_if_needed(match: re.Match[str]) -> str:
    run, text = match[0], match.string
    before = text[match.start() - 1] if match.start() else " "
    after = text[match.end() : match.end() + 1]
    if run in ("\u200d", "\ufe0f\u200d") and _EMOJI.match(before) and _EMOJI.match(after):
        return run
    if run in ("\u200c", "\u200d") and _JOINING_SCRIPT.match(before):
        return run
    if run in _FLAG_TAGS and before == _BLACK_FLAG:
        return run
    return run[0] if _selects_variant(before, run[0], after) else ""


def _selects_variant(base: str, selector: str, after: str) -> bool:
    if selector in "\ufe0e\ufe0f":
        if base.isascii():
            return after == "\u20e3"  # A keycap.
        return base == "\u2139" or unicodedata.category(base)[0] in "SP"
    if "\u180b" <= selector <= "\u180f":
        return "\u1820" <= base <= "\u18af"
    if "\U000e0100" <= selector <= "\U000e011f":
        return unicodedata.name(base, "").startswith("CJK")
    return False
