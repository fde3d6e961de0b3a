"""Which link targets to leave out of a text that they would otherwise swamp."""

import re
from collections.abc import Sequence

from mailgw.message.html import Anchor

MARK = "↗"
NOTE = f"[{MARK} is a shortened tracking link; inspect_message gives it whole.]"

_BUDGET = 1000  # Characters of tracking addresses that a message may keep.
_MAX_ACTIONS = 8

_REDIRECTOR = re.compile(
    r"click|track|redir|utm_|https?(?::|%3a).*https?(?::|%3a)|list-manage|doubleclick"
    r"|//(?:links?|email|e|r|t|ct|go|url\d+|ablink|trk|ads?)\.|/(?:ls|wf|c|r|rd|l|e|ss|cl0)/"
)
_TOKEN = re.compile(r"[\w%=+~-]{40}")
_ACTION_URL = re.compile(r"confirm|verif|activat|reset|magic|token=|sign.?up|/download")
_ACTION = re.compile(
    r"\b(?:confirm|verif|activat|reset|sign.?(?:in|up)|log.?in|regist|download\b|accept|invit|join"
    r"|pay\b|invoice|receipt|ticket|password|get started|approve|rsvp|track (?:your|my)"
    r"|bestätig|anmeld|herunterlad|télécharg|vérifi|descarg|scaric|baixar|bevestig)"
    r"|подтверд|скача|確認|确认|验证|下载|ダウンロード|인증"
)


def urls_to_shorten(anchors: Sequence[Anchor]) -> set[str]:
    """Ordinary links stay whole, and so do the ones that the mail asks its reader to follow."""
    urls = {anchor.url for anchor in anchors}
    if not _swamp(urls) or not _swamp(urls := set(filter(_is_tracking, urls))):
        return set()
    tracking = [anchor for anchor in anchors if anchor.url in urls]
    # A headline that mentions a download is no button, so the shortest wordings come first.
    actions = [anchor for anchor in tracking if _ACTION.search(anchor.text[:200].lower())]
    actions.sort(key=lambda anchor: len(anchor.text))
    actions += [anchor for anchor in tracking if _ACTION_URL.search(anchor.url.lower())]
    return urls - set(list(dict.fromkeys(anchor.url for anchor in actions))[:_MAX_ACTIONS])


def _swamp(urls: set[str]) -> bool:
    return len(urls) > 3 and sum(map(len, urls)) > _BUDGET


def _is_tracking(url: str) -> bool:
    if len(url) <= 45:
        return False
    return bool(_REDIRECTOR.search(url[:300].lower()) or (len(url) > 150 and _TOKEN.search(url)))
