"""List numbers, which word processors compute instead of storing. Contracts cite them."""

_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)


def spell(number: int, style: str) -> str:
    """`style` is how the first item looks: 1, a, A, i or I."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    text = ""
    if style in "aA":
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            text += letters * count
    return text.upper() if style.isupper() else text


def advance(counts: dict[int, int], level: int, start: int) -> None:
    counts[level] = counts.get(level, start - 1) + 1
    for deeper in [other for other in counts if other > level]:
        del counts[deeper]
