"""The sample mailbox's attachments."""

import io
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from icalendar import Calendar, Event
from PIL import Image, ImageDraw, ImageFilter, ImageOps


def invoice(number: str, day: date, items: Sequence[tuple[str, str]]) -> bytes:
    net = sum((Decimal(price) for _, price in items), Decimal())
    tax = round(net * Decimal("0.2"), 2)
    return _pdf(
        [
            ("Harbour Hosting", f"Invoice {number}"),
            ("Billed to Robin Vale", f"Issued {day}"),
            ("", ""),
            *((item, f"{price} EUR") for item, price in items),
            ("VAT at 20%", f"{tax} EUR"),
            ("", ""),
            ("Total due", f"{net + tax} EUR"),
        ]
    )


def _pdf(rows: Sequence[tuple[str, str]]) -> bytes:
    """One A4 page in two columns (ISO 32000-1, 7.5)."""
    content = "\n".join(
        f"BT /F1 12 Tf {left} {770 - 22 * line} Td ({text}) Tj ET"
        for line, row in enumerate(rows)
        for left, text in zip((72, 400), row, strict=True)
    )
    objects = (
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R "
        "/Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    )
    size = len(objects) + 1
    body, table = "%PDF-1.4\n", f"xref\n0 {size}\n0000000000 65535 f \n"
    for number, one in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{one}\nendobj\n"
    trailer = f"trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + trailer).encode("ascii")


def photo() -> bytes:
    """A sunset behind mountains, mirrored in a lake, with a red sailing boat."""
    view = ImageOps.colorize(Image.linear_gradient("L").resize((960, 380)), "#35508f", "#ffb36b")
    draw = ImageDraw.Draw(view)
    draw.ellipse((560, 190, 680, 310), fill="#fff1c2")
    draw.polygon((0, 380, 0, 250, 190, 120, 340, 260, 450, 200, 640, 380), fill="#4b4568")
    draw.polygon((480, 380, 700, 270, 830, 170, 960, 260, 960, 380), fill="#33324f")
    picture = Image.new("RGB", (960, 640))
    picture.paste(view)
    picture.paste(ImageOps.flip(view).filter(ImageFilter.GaussianBlur(7)), (0, 380))
    draw = ImageDraw.Draw(picture)
    draw.polygon((620, 470, 720, 470, 700, 490, 636, 490), fill="#b3261e")
    draw.polygon((668, 464, 668, 370, 712, 464), fill="#fffaf0")
    saved = io.BytesIO()
    picture.save(saved, "JPEG", quality=85)
    return saved.getvalue()


def invitation(title: str, start: datetime, organizer: str, guest: str) -> bytes:
    event = Event()
    event.add("uid", f"{start:%Y%m%d}-{organizer}")
    event.add("dtstamp", datetime.now(UTC))
    event.add("dtstart", start.astimezone(UTC))
    event.add("dtend", start.astimezone(UTC) + timedelta(minutes=45))
    event.add("summary", title)
    event.add("location", "Studio, second floor")
    event.add("organizer", f"mailto:{organizer}")
    event.add("attendee", f"mailto:{guest}", parameters={"RSVP": "TRUE"})
    calendar = Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", "-//mailgw//demo//EN")
    calendar.add("method", "REQUEST")
    calendar.add_component(event)
    return bytes(calendar.to_ical())
