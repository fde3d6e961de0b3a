"""CSS colours, and whether one can be read on another."""

import colorsys
import re
from functools import lru_cache

from mailgw.message.html.colour_names import COLOUR_NAMES

Colour = tuple[float, float, float, float]  # Red, green and blue to 255; alpha to 1.
WHITE: Colour = (255, 255, 255, 1)
BLACK: Colour = (0, 0, 0, 1)

# WCAG contrast ratio. Pale footers are about 1.4 (#ddd on white); #f5f5f5 on white is 1.09.
_MIN_CONTRAST = 1.15
_HEX = re.compile(r"#?([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_FUNCTION = re.compile(r"(rgb|hsl|hwb|oklch|oklab|lab|lch|color)a?\(([^()]{0,100})\)?")
_NUMBER = re.compile(r"(?<![a-z])([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d)?)(%?)")


@lru_cache(maxsize=2048)
def parse_colour(value: str) -> Colour | None:
    if value == "transparent":
        return (0, 0, 0, 0)
    if match := _HEX.fullmatch(COLOUR_NAMES.get(value, value)):
        digits = match[1] if len(match[1]) > 4 else "".join(digit * 2 for digit in match[1])
        red, green, blue, alpha = bytes.fromhex(digits.ljust(8, "f"))
        return red, green, blue, alpha / 255
    match = _FUNCTION.fullmatch(value)
    numbers = _NUMBER.findall(match[2]) if match else []
    if not match or len(numbers) not in (3, 4):
        return None
    return _from_function(match[1], numbers)


def attribute_colour(value: str) -> str:
    """The HTML Standard's "legacy colour value", by which even `#00000` or `dark` is a colour."""
    value = value.strip().lower()
    if value in COLOUR_NAMES or value == "transparent" or re.fullmatch("#[0-9a-f]{3}", value):
        return value
    if _FUNCTION.fullmatch(value):
        return value  # Webmail turns these attributes into CSS.
    digits = re.sub("[^0-9a-f]", "0", value[:128].removeprefix("#"))
    width = max(-(-len(digits) // 3), 1)
    digits = digits.ljust(3 * width, "0")
    channels = [digits[start : start + width][-8:] for start in range(0, 3 * width, width)]
    while len(channels[0]) > 2 and all(channel[0] == "0" for channel in channels):
        channels = [channel[1:] for channel in channels]
    return "#" + "".join(channel[:2].zfill(2) for channel in channels)


def _from_function(name: str, numbers: list[tuple[str, str]]) -> Colour:
    def share(index: int, whole: float) -> float:
        number, percent = numbers[index]
        return min(max(float(number) / (100 if percent else whole), 0), 1)

    hue = float(numbers[0][0]) / 360 % 1
    if name in ("rgb", "color"):
        red, green, blue = (share(index, 255 if name == "rgb" else 1) for index in range(3))
    elif name == "hsl":
        red, green, blue = colorsys.hls_to_rgb(hue, share(2, 100), share(1, 100))
    elif name == "hwb":
        value = 1 - share(2, 100)
        red, green, blue = colorsys.hsv_to_rgb(hue, max(0, 1 - share(1, 100) / (value or 1)), value)
    else:  # Only lightness matters here, and these spaces give it first.
        red = green = blue = share(0, 1 if name.startswith("ok") else 100)
    return red * 255, green * 255, blue * 255, share(3, 1) if len(numbers) == 4 else 1


def over(top: Colour, bottom: Colour, opacity: float = 1) -> Colour:
    alpha = top[3] * opacity
    red, green, blue = (top[i] * alpha + bottom[i] * (1 - alpha) for i in range(3))
    return red, green, blue, 1


@lru_cache(maxsize=2048)
def is_legible(text: Colour, background: Colour, opacity: float) -> bool:
    seen = over(text, background, opacity)
    if max(abs(seen[i] - background[i]) for i in range(3)) > 60:
        return True  # Told apart by hue, as red is on green of the same brightness.
    darker, lighter = sorted((_luminance(seen), _luminance(background)))
    return (lighter + 0.05) / (darker + 0.05) >= _MIN_CONTRAST


def _luminance(colour: Colour) -> float:
    red, green, blue = (float((channel / 255) ** 2.2) for channel in colour[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
