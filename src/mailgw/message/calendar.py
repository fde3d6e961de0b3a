"""Invitations and other iCalendar data (RFC 5545) as a few readable lines."""

import re
import threading
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from mailgw.message.addresses import Address
from mailgw.message.budget import spent
from mailgw.message.invisible import one_line, strip_invisible
from mailgw.model.errors import LimitExceeded

_TITLES = {
    "REQUEST": "Invitation",
    "CANCEL": "Cancelled event",
    "REPLY": "Reply to invitation",
    "COUNTER": "Proposed new time",
}
_ANSWERS = ("ACCEPTED", "DECLINED", "TENTATIVE", "DELEGATED")
MAX_ZONE_RULES = 48  # In the zones that a message's calendars define. Outlook writes two for each.
_ONCE_A_YEAR = re.compile(
    r"FREQ=YEARLY(?:;(?:UNTIL=\w+|(?:COUNT|INTERVAL|BYMONTH|BYHOUR|BYMINUTE|BYSECOND)=\d+|WKST=\w+"
    r"|BYDAY=[+-]?[1-5]?[A-Z]{2}|BYSETPOS=-?\d|BY(?:MONTH|YEAR)DAY=-?\d+(?:,-?\d+){0,6}))*"
)
_ZONE_CACHE = threading.Lock()
_known_zones = cache(available_timezones)
_UNREADABLE = "[This calendar data is damaged, so it is shown as it was written.]"


def calendar_to_text(text: str) -> str:
    note = _UNREADABLE
    try:
        entries = [
            _entry(component, str(calendar.get("method", "")).upper())
            for calendar in _parse(text)
            for component in calendar.walk()
            if component.name in ("VEVENT", "VTODO", "VJOURNAL")
        ]
    except LimitExceeded as error:
        entries, note = [], f"[{error}]"
    except Exception:  # icalendar and dateutil raise many kinds on damaged data.
        entries = []
    if not entries and text.strip():
        entries = [note, re.sub(r"\r?\n[ \t]", "", text).strip()]
    return strip_invisible("\n\n".join(entries))[0]


def _parse(text: str) -> list[Any]:
    from icalendar import Calendar
    from icalendar.timezone import tzp

    # icalendar keeps a zone for good under its name, and Outlook gives one name to many zones.
    with _ZONE_CACHE:
        tzp.use_default()
        calendars = Calendar.from_ical(text.lstrip("\ufeff").encode(), multiple=True)
    rules = [
        rule.to_ical().decode()
        for calendar in calendars
        for zone in calendar.walk("VTIMEZONE")
        if str(zone.get("tzid")) not in _known_zones()
        for period in zone.subcomponents
        for rule in _all(period, "rrule") + _all(period, "exrule")
    ]
    budget = spent()
    budget.zone_rules += len(rules)
    if budget.zone_rules > MAX_ZONE_RULES or not all(map(_ONCE_A_YEAR.fullmatch, rules)):
        # Finding an offset in such a zone could take hours.
        raise LimitExceeded(
            "This calendar's time zones have too many rules, so it is shown as it was written."
        )
    return list(calendars)


def _entry(event: Any, method: str) -> str:
    if str(event.get("status", "")).upper() == "CANCELLED":
        method = "CANCEL"
    title = "Task" if event.name == "VTODO" else _TITLES.get(method, "Event")
    start, end = _time(event, "dtstart"), _time(event, "dtend")
    duration = getattr(event.get("duration"), "dt", None)
    if start and not end and isinstance(duration, timedelta):
        end = start + duration
    if start and end and not isinstance(end, datetime):
        end -= timedelta(days=1)  # The end is exclusive (section 3.6.1).
    fields = {
        title: _joined(event, "summary") or "(no title)",
        "Starts": _when(start, event.get("dtstart")),
        "Ends": _when(end, event.get("dtend", event.get("dtstart"))) if end != start else "",
        "Due": _when(_time(event, "due"), event.get("due")),
        "Repeats": ", ".join(rule.to_ical().decode() for rule in _all(event, "rrule")),
        "Except": ", ".join(
            _when(_near(day.dt), days) for days in _all(event, "exdate") for day in days.dts
        ),
        "Replaces": _when(_time(event, "recurrence-id"), event.get("recurrence-id")),
        "Place": _joined(event, "location"),
        "Organiser": ", ".join(map(_person, _all(event, "organizer"))),
        "Attendees": ", ".join(map(_person, _all(event, "attendee"))),
        "Link": _joined(event, "url"),
        "Comment": _joined(event, "comment"),
    }
    lines = [f"{name}: {one_line(value)}" for name, value in fields.items() if value]
    return "\n".join([*lines, _joined(event, "description")]).strip()


def _all(event: Any, name: str) -> list[Any]:
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _joined(event: Any, name: str) -> str:
    return " ".join(map(str, _all(event, name))).strip()


def _time(event: Any, name: str) -> date | None:
    value = getattr(event.get(name), "dt", None)
    return _near(value) if isinstance(value, date) else None


def _near(moment: date) -> date:
    """An offset is found by stepping through every year before it, so a far one is left out."""
    if isinstance(moment, datetime) and moment.year > 2200:
        return moment.replace(tzinfo=None)
    return moment


def _when(moment: date | None, written: Any) -> str:
    if moment is None:
        return ""
    if not isinstance(moment, datetime):
        return f"{moment:%a} {moment.isoformat()} (all day)"
    zone = written.params.get("tzid", "")
    local = f"{moment:%a %Y-%m-%d %H:%M}"
    if moment.tzinfo is None:
        return f"{local} ({f'unknown time zone {zone}' if zone else 'local time'})"
    if not zone:
        return f"{local} UTC ({moment:%Y-%m-%dT%H:%M:%SZ})"
    return f"{local} {zone}, UTC{moment:%z} ({moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ})"


def _person(value: Any) -> str:
    address = re.sub("(?i)^mailto:", "", str(value))
    name = str(value.params.get("cn", ""))
    answer = str(value.params.get("partstat", "")).upper()
    person = str(Address("" if name == address else name, address))
    return f"{person} ({answer.lower()})" if answer in _ANSWERS else person
