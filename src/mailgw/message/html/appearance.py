"""How an element's text looks, given its parent's look and its own declarations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from mailgw.message.html.colours import BLACK, WHITE, Colour, is_legible, over, parse_colour
from mailgw.message.html.css import WINDOW_WIDTH, Declarations

_MIN_FONT_SIZE = 4  # Pixels, as are all lengths here.
_MIN_OPACITY = 0.1
_OFF_SCREEN = 500
_MAX_VARIABLES = 200
# Most elements declare no others, and these cannot move or crop a box.
_TEXT_PROPERTIES = {"color", "font-size", "background-color", "background-image", "text-decoration"}
_TEXT_PROPERTIES |= {"display", "width", "height", "line-height", "white-space"}

_UNITS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.95}
_UNITS |= {"rem": 16, "vw": 10, "vh": 8, "vmin": 8, "vmax": 10}
_FONT_UNITS = {"em": 1, "ex": 0.5, "ch": 0.5, "lh": 1.2}
_FONT_KEYWORDS = {"xx-small": 9, "x-small": 10, "small": 13, "medium": 16, "initial": 16}
_FONT_KEYWORDS |= {"large": 18, "x-large": 24, "xx-large": 32, "xxx-large": 48}
_NUMBER = r"[+-]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?"
_LENGTH = re.compile(rf"({_NUMBER})([a-z]*|%)")
_LENGTHS = re.compile(rf"{_NUMBER}[a-z%]*")
_MATH = re.compile(r"(calc|min|max|clamp)\(([^()]{0,200})\)")
_FONT_SIZE = re.compile(
    rf"(?:^|\s)({_NUMBER}(?:[a-z]+|%)|0|(?:x+-)?(?:small|large)|medium)(?=[\s/]|$)"
)
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,((?:[^()]|\([^()]*+\))*+))?\)")
_COLOUR_WORD = re.compile(r"(?:rgb|hsl|hwb|oklch)a?\([^()]*\)|#\w+|[a-z]+")
_PICTURE = re.compile(r"""url\(\s*["']?[^\s"')]""")
_FUNCTION = re.compile(r"(?<![a-z])([a-z3]{4,12})\(([^()]*)\)")
_DISPLAY = re.compile(
    r"(?:(?:none|block|inline|table|flex|grid|list-item|contents|flow|initial|inherit|unset|revert"
    r"|ruby|-webkit|-moz|-ms)[\w-]*+\s*+)++"
)


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    """What children inherit. Compared by identity, which makes it a quick key for `restyle`."""

    is_seen: bool = True
    is_gone: bool = False  # Nothing that a child declares brings it back.
    is_visible: bool = True
    font_size: float = 16
    colour: Colour = BLACK
    background: Colour | None = WHITE  # None for a picture, on which any colour may show.
    opacity: float = 1
    has_shadow: bool = False
    keeps_lines: bool = False
    variables: tuple[tuple[str, str], ...] = ()


UNSTYLED = Look()
GONE = Look(is_seen=False, is_gone=True)
shared_look = lru_cache(maxsize=4096)(Look)  # So that equal looks are mostly one object.


@lru_cache(maxsize=4096)
def restyle(parent: Look, declared: Declarations) -> tuple[Look, str, bool]:
    """The element's look, its `display`, and whether it is struck through."""
    style, variables = _cascade(declared, parent.variables)
    font_size = _font_size(style.get("font-size", ""), parent.font_size)
    opacity = parent.opacity * _opacity(style)
    if opacity < _MIN_OPACITY or _is_removed(style, font_size):
        return GONE, "none", False
    colour = (
        parse_colour(style.get("text-fill-color", ""))
        or parse_colour(style.get("color", ""))
        or (BLACK if style.get("color") == "initial" else parent.colour)
    )
    background = _background(style, parent.background, colour)
    if "text" in style.get("background-clip", ""):  # The background paints the letters.
        colour, background = background or BLACK, background and parent.background
    is_visible = {"hidden": False, "collapse": False, "visible": True, "initial": True}.get(
        style.get("visibility", ""), parent.is_visible
    )
    has_shadow = parent.has_shadow
    if "text-shadow" in style:
        shadows = _colours(style["text-shadow"])
        has_shadow = any(is_legible(shadow, background or WHITE, 1) for shadow in shadows)
    if background is None:
        stands_out = colour[3] * opacity >= _MIN_OPACITY
    else:
        stands_out = is_legible(colour, background, opacity)
    white_space = style.get("white-space")
    look = shared_look(
        is_seen=is_visible and font_size >= _MIN_FONT_SIZE and (stands_out or has_shadow),
        is_visible=is_visible,
        font_size=font_size,
        colour=colour,
        background=background,
        opacity=opacity,
        has_shadow=has_shadow,
        keeps_lines=white_space.startswith(("pre", "break")) if white_space else parent.keeps_lines,
        variables=variables,
    )
    decoration = style.get("text-decoration-line") or style.get("text-decoration", "")
    return look, style.get("display", ""), "line-through" in decoration


def _cascade(
    declared: Declarations, inherited: tuple[tuple[str, str], ...]
) -> tuple[dict[str, str], tuple[tuple[str, str], ...]]:
    ordered = sorted(declared, key=lambda declaration: declaration[2])
    variables = dict(inherited) | {name: value for name, value, _ in ordered if name[:2] == "--"}
    style: dict[str, str] = {}
    for name, value, _ in ordered:
        for _ in range(4):  # One variable may name another.
            if "var(" not in value or len(value) >= 500:
                break
            value = _VARIABLE.sub(lambda use: variables.get(use[1], use[2] or "")[:200], value)
        value = value.strip()
        if name == "font":
            size = _FONT_SIZE.search(value)
            name, value = "font-size", size[1] if size else ""
        if name == "background":
            style["background-image"] = style["background-color"] = value
        elif _is_valid(name, value):
            style[name] = value
    return style, tuple(variables.items())[-_MAX_VARIABLES:]


def _is_valid(name: str, value: str) -> bool:
    """A client skips a value that it cannot read, so the one before it stays in force."""
    if name == "display":
        return bool(_DISPLAY.fullmatch(value))
    if value in ("inherit", "initial", "unset", "revert", "currentcolor"):
        return True
    if name in ("color", "background-color"):
        return parse_colour(value) is not None
    if name == "font-size":
        size = _length(value, 16, 16)
        return value in (*_FONT_KEYWORDS, "smaller", "larger") if size is None else size >= 0
    if name == "visibility":
        return value in ("visible", "hidden", "collapse")
    if name == "opacity":
        return _length(value, 1, 1) is not None
    return True


def _length(value: str, em: float, whole: float) -> float | None:
    """`whole` is what 100% stands for."""
    if not value:
        return None
    if math := _MATH.fullmatch(value):
        terms = [_sum(term, em, whole) for term in math[2].split(",")]
        known = sorted(term for term in terms if term is not None)
        if len(known) < len(terms):
            return None
        return known[{"max": -1, "clamp": len(known) // 2}.get(math[1], 0)]
    match = _LENGTH.fullmatch(value)
    if not match:
        return None
    number, unit = float(match[1]), match[2]
    if unit == "%":
        return number * whole / 100
    if unit in _FONT_UNITS:
        return number * em * _FONT_UNITS[unit]
    return number * _UNITS[unit] if unit in _UNITS else None


def _sum(expression: str, em: float, whole: float) -> float | None:
    total = 0.0
    for term in expression.replace(" - ", " + -1*").split(" + "):
        product = 1.0
        for operator, operand in re.findall(r"([*/]?)([^*/]+)", term):
            factor = _length(operand.strip(), em, whole)
            if factor is None or (operator == "/" and not factor):
                return None
            product = product / factor if operator == "/" else product * factor
        total += product
    return total


def _font_size(value: str, inherited: float) -> float:
    size = _length(value, inherited, inherited)
    return _FONT_KEYWORDS.get(value, inherited) if size is None else size


def _opacity(style: Mapping[str, str]) -> float:
    if "opacity" not in style and "filter" not in style:
        return 1
    values = [style.get("opacity", "")]
    values += [
        value for name, value in _FUNCTION.findall(style.get("filter", "")) if name == "opacity"
    ]
    shares = (_length(value.strip(), 1, 1) for value in values)
    return min([1, *(share for share in shares if share is not None)])


def _colours(value: str) -> list[Colour]:
    words = _COLOUR_WORD.findall(value) or [value]
    return [colour for word in words if (colour := parse_colour(word))]


def _background(style: Mapping[str, str], behind: Colour | None, text: Colour) -> Colour | None:
    image, value = style.get("background-image", ""), style.get("background-color", "")
    if not (image or value):
        return behind
    if _PICTURE.search(image):
        return None
    if "gradient(" in image:
        if len(set(_colours(image))) != 1:
            return None
        value = image
    colour = text if value == "currentcolor" else parse_colour(value)
    colour = colour or next(iter(_colours(value)), None)
    if colour is None:
        return behind
    return colour if colour[3] == 1 else behind and over(colour, behind)


def _is_removed(style: Mapping[str, str], em: float) -> bool:
    if style.get("display") in ("none", "table-column", "table-column-group"):
        return True
    return not style.keys() <= _TEXT_PROPERTIES and (
        style.get("content-visibility") == "hidden"
        or _is_collapsed(style, em)
        or _is_off_screen(style, em)
        or _is_clipped(style)
        or _is_shrunk(style, em)
    )


def _is_collapsed(style: Mapping[str, str], em: float) -> bool:
    """A box with no room hides its text only if it also cuts off what overflows."""
    if "height" not in style and _length(style.get("line-height", ""), em, em) == 0:
        # Only where the letters have a size: layout cells zero both, and their children reset them.
        style = {**style, "height": "0" if em >= _MIN_FONT_SIZE else "auto"}
    for side, axis in (("height", "overflow-y"), ("width", "overflow-x")):
        overflow = style.get(axis) or style.get("overflow", "")
        if overflow.startswith(("hidden", "clip", "auto", "scroll")):
            sizes = (
                _length(style.get(name, ""), em, WINDOW_WIDTH) for name in (side, f"max-{side}")
            )
            least = _length(style.get(f"min-{side}", ""), em, WINDOW_WIDTH) or 0
            if any(size is not None and max(size, least) < _MIN_FONT_SIZE for size in sizes):
                return True
    return False


def _is_off_screen(style: Mapping[str, str], em: float) -> bool:
    def offset(value: str) -> float:
        return _length(value.strip(), em, WINDOW_WIDTH) or 0

    margin = style.get("margin", "0").split() or ["0"]
    shifts = [offset(margin[0]), offset(margin[3 if len(margin) > 3 else min(len(margin) - 1, 1)])]
    shifts += [offset(style.get(name, "")) for name in ("text-indent", "margin-left", "margin-top")]
    if style.get("position") in ("absolute", "fixed", "relative"):
        shifts += [offset(style.get(name, "")) for name in ("left", "top")]
        shifts += [offset(value) for value in style.get("inset", "").split()]
        shifts += [-offset(style.get(name, "")) / 4 for name in ("right", "bottom")]
    moves = [
        value
        for name, value in _FUNCTION.findall(style.get("transform", ""))
        if "translate" in name
    ]
    for move in [*moves, style.get("translate", "")]:
        # A percentage here is of the element itself, and centres it.
        shifts += [offset(value) for value in _LENGTHS.findall(move) if not value.endswith("%")]
    return min(shifts) <= -_OFF_SCREEN or max(shifts) >= 4 * WINDOW_WIDTH


def _is_clipped(style: Mapping[str, str]) -> bool:
    for shape, arguments in _FUNCTION.findall(
        style.get("clip", "") + " " + style.get("clip-path", "")
    ):
        sizes = [_length(value, 16, 100) or 0 for value in _LENGTHS.findall(arguments)]
        if not sizes:
            continue
        if shape == "rect" and len(sizes) == 4:
            if min(sizes[2] - sizes[0], sizes[1] - sizes[3]) < _MIN_FONT_SIZE:
                return True
        elif shape == "inset":
            top, right, bottom, left = (sizes * 4)[:4]
            if "%" in arguments and max(top + bottom, left + right) >= 100:
                return True
        elif (shape in ("circle", "ellipse") and not sizes[0]) or not any(sizes):
            return True
    return False


def _is_shrunk(style: Mapping[str, str], em: float) -> bool:
    factors = _LENGTHS.findall(style.get("scale", ""))
    for name, arguments in _FUNCTION.findall(style.get("transform", "")):
        numbers = _LENGTHS.findall(arguments)
        if name.startswith("scale"):
            factors += numbers[:2]
        elif name == "matrix" and not any(_length(number, 1, 1) for number in numbers[:2]):
            return True
    scales = [abs(_length(factor, 1, 1) or 0) for factor in factors]
    scales.append(_length(style.get("zoom", ""), 1, 1) or 1)  # A zoom of 0 means 1.
    return min(scales) < 1 and min(scales) * max(em, 16) < _MIN_FONT_SIZE
