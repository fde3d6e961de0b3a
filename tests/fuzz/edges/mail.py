"""The limits on reading a message, and on saving its files."""

import base64
from pathlib import Path

from mailgw.message.calendar import calendar_to_text
from mailgw.message.html import html_to_text, read_html
from mailgw.message.parts import parse
from mailgw.message.saving import save
from tests.fuzz.edges.trial import lines, note, refuses_past, trial
from tests.message.mail import file, multipart, part, plain, text_of

_BASE64 = "Content-Transfer-Encoding: base64"


@trial("mailstore.download:MAX_TEXT_PART_BYTES")
async def a_text_part(bench, n):
    assistant = await bench.connect()
    for size in (n, n + 1):
        raw = multipart("mixed", plain(lines(size, " quince")), file("a.pdf"))
        read = await assistant.call("get_message", ref=await bench.newest(assistant, raw))
        assert read["text"].startswith("word")
        assert ("incomplete" in read) == (size > n), read.get("incomplete")


@trial("gateway.reading.read:_RECIPIENT_CHARACTERS")
async def listed_recipients(bench, n):
    """Each takes 20 characters, with its quotes and comma."""
    assistant = await bench.connect()
    for count in (n // 20, n // 20 + 1):
        people = [f"p{number:04}@example.org" for number in range(count)]
        ref = await bench.newest(assistant, note(count, "To: " + ",\r\n ".join(people)))
        rest = ["and 1 more, in the headers view"] * (count > n // 20)
        assert (await assistant.call("get_message", ref=ref))["to"] == people[: n // 20] + rest


@trial("gateway.reading.read:_ATTACHMENT_CHARACTERS")
async def listed_files(bench, n):
    """Each takes 100 characters. The first nine have shorter ids, and so longer names."""
    assistant = await bench.connect()
    for count in (n // 100, n // 100 + 1):
        files = [file("a" * (40 + (number < 10)) + ".pdf") for number in range(1, count + 1)]
        ref = await bench.newest(assistant, multipart("mixed", *files))
        read = await assistant.call("get_message", ref=ref)
        shown = len(read["attachments"]), read.get("attachments_not_listed", 0)
        assert shown == (n // 100, count - n // 100), (shown, read["attachments"][-1])


@trial("message.parts:MAX_PARTS")
def parts(_, n):
    refuses_past(n, "parts", lambda n: text_of(multipart("mixed", *[plain("x")] * (n - 1))))


@trial("message.parts:MAX_DEPTH")
def nested_parts(_, n):
    refuses_past(n, "deep|nest", lambda n: parse(b"Content-Type: message/rfc822\r\n\r\n" * n))


def _wrapped(raw):
    return part("message/rfc822", base64.encodebytes(raw), _BASE64)


@trial("message.attachments:MAX_UNWRAPPING")
def wrapped_mail(_, n):
    raw = note(0, text="quince")
    for _ in range(n):
        raw = b"From: a@example.org\r\n" + _wrapped(raw)
    assert "quince" in text_of(raw)
    assert "quince" not in text_of(_wrapped(raw))
    assert "could not be shown" in text_of(_wrapped(raw))


def _calendar(zone="", filling=""):
    return (
        f"BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\n{zone}BEGIN:VEVENT\r\nSUMMARY:Quince\r\n{filling}"
        "DTSTART;TZID=Z:99990101T000000\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
    )


@trial("message.layout:MAX_SHOWN_FILE")
def an_invitation(_, n):
    guests = "".join(f"ATTENDEE:mailto:p{number:05}@example.org\r\n" for number in range(n // 40))
    for size in (n, n + 1):
        room = size - len(_calendar(filling=f"{guests}X-A:\r\n"))
        text = _calendar(filling=f"{guests}X-A:{'a' * room}\r\n")
        raw = multipart("mixed", plain("Hi"), part("text/calendar; method=REQUEST", text))
        assert ("Quince" in text_of(raw)) == (size == n)


@trial("message.body:MAX_CALENDARS")
def calendar_parts(_, n):
    for count in (n, n + 1):
        events = (_calendar(filling=f"LOCATION:Room {number}\r\n") for number in range(count))
        text = text_of(multipart("mixed", *(part("text/calendar", one) for one in events)))
        assert (text.count("Room"), "Only the first" in text) == (n, count > n)


@trial("message.charsets:MAX_GUESSES")
def guessed_charsets(_, n):
    russian = "Добрый день! Высылаю вам счёт за прошлый месяц, прошу оплатить его до пятницы."
    japanese = "こんにちは。先月の請求書をお送りしますので、金曜日までにお支払いください。"
    for count in (n, n + 1):
        texts = [f"{russian} {number}".encode("cp1251") for number in range(count - 1)]
        texts.append(japanese.encode("cp932"))
        text = text_of(multipart("mixed", *(part("text/plain", one) for one in texts)))
        assert (text.count(russian), japanese in text) == (count - 1, count == n)


@trial("message.calendar:MAX_ZONE_RULES")
def zone_rules(_, n):
    rule = (
        "BEGIN:STANDARD\r\nDTSTART:16010101T000000\r\nTZOFFSETFROM:+0100\r\nTZOFFSETTO:+0200\r\n"
        "RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=-1SU\r\nEND:STANDARD\r\n"
    )
    for count in (n, n + 1):
        text = calendar_to_text(
            _calendar(f"BEGIN:VTIMEZONE\r\nTZID:Z\r\n{rule * count}END:VTIMEZONE\r\n")
        )
        assert "Quince" in text and ("as it was written" in text) == (count > n)


def _page(n, make):
    refuses_past(n, "This HTML", lambda n: html_to_text(make(n)))


@trial("message.html.limits:MAX_TAGS")
def tags(_, n):
    _page(n, lambda n: "<p>x" * n)


@trial("message.html.limits:MAX_DEPTH")
def nested_tags(_, n):
    _page(n, lambda n: "<div>" * (n - 2))  # With html and body.


@trial("message.html.limits:MAX_ATTRIBUTES")
def attributes(_, n):
    _page(n, lambda n: f"<br {' '.join(f'a{number}' for number in range(n))}>" * 200)


@trial("message.html.limits:MAX_NAMES")
def names(_, n):
    _page(n, lambda n: "".join(f"<br a{number}>" for number in range(n - 1)))


@trial("message.html.limits:_MAX_REOPENED")
def reopened_tags(_, n):
    left_open = "<div>" + "".join(f"<b id={number}>" for number in range(1000)) + "</div>"
    _page(n, lambda n: left_open + "<p>x" * -(-n // 1000))


@trial("message.html.selectors:MAX_MATCHING")
def selectors(_, n):
    _page(n, lambda n: f"<style>{'.a{color:red}' * -(-n // 10**4)}</style>" + "<br>" * 9998)


@trial("message.html.css:_MAX_APPLIED")
def declarations(_, n):
    _page(n, lambda n: f"<style>p{{{'color:red;' * 100}}}</style>" + "<p>" * -(-n // 100))


@trial("message.html.appearance:_MAX_VARIABLES")
def variables(_, n):
    for count in (n, n + 1):
        others = "".join(f"--v{number}:0;" for number in range(count - 1))
        page = f'<div style="--first:none;{others}"><p style="display:var(--first)">a</p></div>'
        assert html_to_text(page) == "a" * (count > n)


@trial("message.html.reader:_MAX_ALT")
def a_pictures_text(_, n):
    for size in (n, n + 1):
        page = read_html(f'<img src="a.png" alt="{"a" * size}">')
        assert (page.text, page.hidden_text_dropped) == (f"[{'a' * n}]", size > n)


@trial("message.html.reader:_MAX_BASE")
def a_base_address(_, n):
    for size in (n, n + 1):
        base = "https://example.org/".ljust(size - 1, "a") + "/"
        urls = [one.url for one in read_html(f'<base href="{base}"><a href="b">Go</a>').anchors]
        assert (f"{base}b" in urls) == (size == n)


@trial("message.html.writer:_MAX_QUOTE_MARKS")
def quote_marks(_, n):
    for depth in (n, n + 1):
        assert html_to_text('<blockquote type="cite">' * depth + "x") == ">" * n + " x"


@trial("gateway.reading.attachments:MAX_ATTACHMENT_BYTES", cpu_seconds=60, mebibytes=1536)
async def a_file_to_save(bench, n):
    assistant = await bench.connect()

    async def attached(size):
        body = base64.encodebytes(bytes(size)).replace(b"\n", b"\r\n")
        named = part("application/zip; name=a.zip", body, _BASE64)
        return await bench.newest(assistant, multipart("mixed", plain("Hi"), named))

    saved = await assistant.call("save_attachment", ref=await attached(n), id="2")
    assert Path(saved["path"]).stat().st_size == n
    assert "is over" in await assistant.error("save_attachment", ref=await attached(n + 1), id="2")


@trial("message.saving:_MAX_NAME_BYTES")
def a_files_name(bench, n):
    for size in (n, n + 1):
        path = save(bench.home / str(size), "a" * (size - 6) + "ü.pdf", b"")
        assert path.name == ("a" * (n - 6) + "ü.pdf" if size == n else "a" * (n - 5) + ".pdf")


@trial("message.saving:_MAX_COPIES")
def files_of_one_name(bench, n):
    for name in ["a.pdf", *(f"a ({number}).pdf" for number in range(2, n))]:
        (bench.home / name).touch()
    refuses_past(n, "files of that name", lambda _: save(bench.home, "a.pdf", b""))
    assert (bench.home / f"a ({n}).pdf").exists()
