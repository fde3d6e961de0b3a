"""HTML written by an assistant, reduced to what cannot load or run anything."""

import re

import nh3

from mailgw.message.html.limits import parse_within_limits

_TAGS = nh3.ALLOWED_TAGS - {"area", "map"} | {"font", "tfoot"}
_ATTRIBUTES = {
    "*": {"style", "dir", "lang", "title", "align", "valign", "width", "height", "bgcolor"},
    "a": {"href"},
    "img": {"src", "alt"},
    "font": {"color", "face", "size"},
    "ol": {"start", "type"},
    "table": {"border", "cellpadding", "cellspacing"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}
# CSS reaches out only through functions, and an escape or a comment could disguise one.
_HARMLESS_FUNCTION = re.compile(r"(?<![\w-])(?:rgba?|hsla?)\([\d\s.,%/]*\)", re.IGNORECASE)
_PLAIN_DECLARATION = re.compile(r"""\s*[a-zA-Z-]+\s*:[\w\s#%.,!'"+-]*""")
_EMBEDDED_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[\w+/=\s]*", re.ASCII)
_LINK = re.compile(r"(?:https?|mailto|tel):", re.IGNORECASE)
_ACTIVE = "script, style, link, iframe, object, embed, video, audio, svg, [background], [src^=cid]"


def self_contained(html: str) -> tuple[str, bool]:
    """The safe HTML, and whether a picture, style or script was taken out."""
    removed = parse_within_limits(html).css_first(_ACTIVE) is not None

    def filtered(_tag: str, attribute: str, value: str) -> str | None:
        nonlocal removed
        kept = _safe_value(attribute, value)
        removed |= kept != value
        return kept or None

    cleaned = nh3.clean(
        html,
        tags=_TAGS,
        clean_content_tags={"script", "style", "title"},
        attributes=_ATTRIBUTES,
        attribute_filter=filtered,
        url_schemes={"http", "https", "mailto", "tel", "data"},
        link_rel=None,
    )
    return cleaned, removed


def _safe_value(attribute: str, value: str) -> str:
    if attribute == "src":
        return value if _EMBEDDED_PICTURE.fullmatch(value) else ""
    if attribute == "href":
        return value if _LINK.match(value) else ""
    if attribute == "style":
        return ";".join(
            one
            for one in value.split(";")
            if not one.strip() or _PLAIN_DECLARATION.fullmatch(_HARMLESS_FUNCTION.sub("", one))
        )
    return value
