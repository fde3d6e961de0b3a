"""The times that mail carries: when it was written, and when it arrived."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905

_MONTH_NUMBERS = {name.lower(): f"{number:02}" for number, name in enumerate(MONTHS, 1)}
_INTERNAL_DATE = re.compile(r"(\d\d?)-(\w{3})-(\d{4}) (\d\d:\d\d:\d\d) ?([+-]\d{4})?")
_USUAL_DATE = re.compile(
    r"(?:\w{3}, +)?(\d\d?) (\w{3}) ([12]\d{3}) (\d\d:\d\d:\d\d) ([+-]\d{4})(?: |$)", re.ASCII
)
_COLON_IN_ZONE = re.compile(r"(?<=\s[+-]\d\d):(?=\d\d\b)")


def internal_date(value: str) -> datetime | None:
    """RFC 3501's date-time."""
    return _moment(_INTERNAL_DATE.search(value))


def written_date(value: str) -> datetime | None:
    """RFC 5322's date-time, or what mailers write in its place. Without a zone it is in UTC."""
    if usual := _moment(_USUAL_DATE.match(value)):
        return usual
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        try:
            date = parse(_COLON_IN_ZONE.sub("", value))
            date = date if date.tzinfo else date.replace(tzinfo=UTC)
            date.astimezone(UTC)  # Overflows at the ends of the calendar.
        except (ValueError, OverflowError, IndexError, TypeError):
            continue
        return date
    return None


def _moment(found: re.Match[str] | None) -> datetime | None:
    """By way of ISO 8601, since the standard library's other parsers are several times slower."""
    if not found:
        return None
    day, month, year, time, zone = found.groups("+0000")
    try:
        return datetime.fromisoformat(
            f"{year}-{_MONTH_NUMBERS[month.lower()]}-{day.zfill(2)}T{time}{zone}"
        )
    except (KeyError, ValueError):
        return None
