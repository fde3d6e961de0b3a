"""Three or more messages of each kind in tests/samples, with what a person would see in them."""

import base64
import io
import quopri
import re
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs7
from reportlab.pdfgen.canvas import Canvas

from tests.message.mail import enclosed, html, multipart, part, plain

BASE64 = "Content-Transfer-Encoding: base64"
QUOTED = "Content-Transfer-Encoding: quoted-printable"
KINDS = {}


def case(name, body, *text_has, head=b"From: a@example.com", lacks=(), **expected):
    head = head if isinstance(head, bytes) else head.encode()
    expected |= {"text_has": text_has, "text_lacks": ["\ufffd", *lacks]}
    raw = re.sub(rb"\r?\n", b"\r\n", head + b"\r\n" + body)
    KINDS[f"{name} {sum(one.startswith(name) for one in KINDS) + 1}"] = raw, expected


def with_large_file(raw):
    header, _, body = raw.partition(b"\r\n\r\n")
    fields = [field + b"\r\n" for field in re.split(rb"\r\n(?![ \t])", header)]
    own = [field for field in fields if field.lower().startswith(b"content-")]
    large = named("large.bin", bytes(range(256)) * 400)
    outer = b"".join(field for field in fields if field not in own)
    return outer + multipart("mixed", b"".join(own) + b"\r\n" + body, large)


def in_base64(content_type, data, *fields):
    return part(content_type, base64.encodebytes(data).replace(b"\n", b"\r\n"), BASE64, *fields)


def named(name, data, content_type="application/octet-stream", disposition="attachment"):
    return in_base64(content_type, data, f'Content-Disposition: {disposition}; filename="{name}"')


def word(data, charset):
    return f"=?{charset}?B?{base64.b64encode(data).decode()}?="


def pdf(line):
    canvas = Canvas(saved := io.BytesIO())
    canvas.drawString(72, 700, line)
    canvas.save()
    return saved.getvalue()


def opaque_signed(raw, content_type="application/pkcs7-mime; smime-type=signed-data"):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=a")
    day = datetime(2025, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day)
    builder = pkcs7.PKCS7SignatureBuilder().set_data(raw)
    builder = builder.add_signer(certificate.sign(key, hashes.SHA256()), key, hashes.SHA256())
    return named("smime.p7m", builder.sign(serialization.Encoding.DER, []), content_type)


WRAPPERS = {
    "base64": lambda raw: named("a.eml", raw, "message/rfc822"),
    "global": lambda raw: part("message/global", raw),
    "octet-stream": lambda raw: named("a.eml", raw),
    "signed": opaque_signed,
}

for kind, text, codec, label in [
    ("01 CJK label", "髙橋様、①の件は㈱山﨑へ", "cp932", "shift_jis"),
    ("01 CJK label", "똠방각하 회의는 햏요일", "cp949", "euc-kr"),
    ("01 CJK label", "朱镕基的會議", "gbk", "GB_2312-80"),
    ("01 CJK label", "恒生銀行裏的碁盤 €5", "cp950", "big5"),
    ("01 CJK label", "佢哋喺嘅邨", "big5hkscs", "big5"),
    ("02 Windows", "“Šárka” – 5 € …", "cp1252", "latin1"),
    ("02 Windows", "It’s “done” — œuvre™", "cp1252", "us-ascii"),
    ("02 Windows", "“Ayşe” – 40 €", "cp1254", "iso-8859-9"),
    ("02 Windows", "“สวัสดี” – €", "cp874", "tis-620"),
    ("02 Windows", "„Żółć” – 40 € za stół", "cp1250", "iso-8859-2"),
    ("02 Windows", "“Déjà vu” – l’été…", "cp1252", "iso-8859-15"),
]:
    encoded = word(text.encode(codec), label)
    body = part(f"text/plain; charset={label}", quopri.encodestring(text.encode(codec)), QUOTED)
    case(
        kind, body, text, head=f"From: {encoded} <a@example.com>\nSubject: {encoded}", subject=text
    )

for text, codec in [
    ("Ελέγξτε το αντίγραφο 🙂", "utf-8"),
    ("Dzień dobry, proszę o przesłanie faktury za październik.", "cp1250"),
    ("Встреча перенесена на пятницу.", "cp1251"),
    ("Отчет готов, жду ответа.", "koi8_r"),
    ("会議は金曜日に変更になりました。", "cp932"),
    ("Merci, à très bientôt. Hélène", "cp1252"),
]:
    head = f"From: a@example.com\nSubject: {text}".encode(codec)
    case("03 undeclared", b"\r\n" + text.encode(codec), text, head=head, subject=text)

for text, codec, cut in [
    ("Party 🎉 tonight", "utf-8", 8),
    ("Счёт за март", "utf-8", 3),
    ("会議室の変更", "shift_jis", 5),
    ("会議室の変更", "iso-2022-jp", 6),
]:
    data = text.encode(codec)
    quoted = "".join(f"={byte:02X}" for byte in data[cut:])
    split = f"{word(data[:cut], codec)}\n\t=?{codec.upper()}?q?{quoted}?="
    head = f'From: "{split}" <a@example.com>\nSubject: {split}'
    case("04 split word", plain("x"), head=head, subject=text, from_name=text)

for name, parameter in [
    (
        "Reçu été.txt",
        "filename*1*=%A7u%20%C3%A9t%C3%A9; filename*0*=utf-8'fr'Re%C3; filename*2=.txt",
    ),
    ("見積書.txt", f'filename="{word("見積書.txt".encode("iso2022_jp"), "ISO-2022-JP")}"'),
    ("Zähler.txt", f'filename="{word(b"Z" + bytes([195]), "utf-8")}\n =?utf-8?Q?=A4hler.txt?="'),
    ("Größe 2.txt", 'filename="Größe 2.txt"'),
    ("für März.txt", "filename=\"fur Marz.txt\"; filename*=UTF-8''f%C3%BCr%20M%C3%A4rz.txt"),
    ("Zähler.txt", "filename==?utf-8?Q?Z=C3=A4hler.txt?="),
    ("Q1 report v1.2 final.txt", "filename=Q1 report v1.2 final.txt"),
    ("v1.2 final.txt", "filename=v1.2 final.txt"),
]:
    file = in_base64("text/plain", b"10442", f"Content-Disposition: attachment;\n {parameter}")
    body = multipart("mixed", plain("Anbei"), file)
    case("05 file name", body, attachments=[name], attachment_text_has={name: ["10442"]})

for row in [
    "<tr><td><p>Oak plank</p></td><td><div>4</div></td><td><p>&euro;18.00</p></td></tr>",
    "<TR><TH>Oak plank<TD>4<TD><b>&#8364;18</b>.00",
    "<tr><td>Oak plank<br><small>SKU 7</small></td><td></td><td>4</td><td>€18.00</td></tr>",
    "<tr><td><table><tr><td>Oak plank</td></tr></table></td><td>4</td><td>€18.00</td></tr>",
]:
    link = '<a href="https://pay.example.com/?a=1&amp;b=2"><img alt="Pay" src="cid:x"></a>'
    body = html(f"<table><tr><td><h1>Invoice</h1><table>{row}</table>{link}</td></tr></table>")
    line, url = ["Oak plank", "4", "€18.00"], "https://pay.example.com/?a=1&b=2"
    case("06 invoice", body, lacks=["plank4", "4€"], same_line=[line], links=[url])

FACTS = html("<p>Gate <b>B12</b></p>")
PHOTO = named("a.png", b"\x89PNG", "image/png", "inline")
for alternatives in [
    (plain("View this mail in a browser: https://example.com/v"), FACTS),
    (FACTS, plain("Your client cannot show HTML.")),
    (plain(" "), multipart("related", FACTS, PHOTO)),
    (plain("Gate B12"), html("<html><body>&nbsp;<img src='cid:x'></body></html>")),
]:
    case("07 stub", multipart("alternative", *alternatives), "Gate B12")

for hidden in [
    "<style>.p{display:none!important}</style><div class='x p' style='display:block'>Peek</div>",
    "<div style='max-height:0;overflow:hidden;mso-hide:all'>Peek&zwnj;&nbsp;&#847;</div>",
    "<style>#m{display:none}@media(max-width:600px){#m{display:block}}</style><p id=m>Peek</p>",
    "<table bgcolor=#102030><tr><td><font color=#102030>Peek</font></td></tr></table>",
    "<!--[if mso]><p>Peek</p><![endif]--><span style='FONT: 0/0 a'>Peek</span>",
]:
    seen = "<div style='font-size:0'><!--[if !mso]><!--><p style='font-size:1rem'>Beans</p></div>"
    case("08 hidden", html(hidden + seen), "Beans", lacks=["Peek", "\u200c"])

PLAN = named("plan.pdf", pdf("Rent 915"), "application/pdf", "inline")
READS_PLAN = {"attachment_text_has": {"plan.pdf": ["Rent 915"]}}
AFTER = part("text/plain; charset=iso-8859-1", b"Apr\xe8s", "Content-Disposition: inline")
for body in [
    multipart("mixed", plain("Before"), PLAN, AFTER),
    multipart("alternative", plain("x"), multipart("mixed", html("Before"), PLAN, html("Après"))),
    multipart("mixed", PHOTO, plain("Before"), PLAN, plain(""), PHOTO, AFTER),
]:
    case("09 split body", body, "Before", "Après", **READS_PLAN)

LEASE = multipart("mixed", multipart("alternative", plain("stub"), html("From June")), PLAN)
for forward in [
    enclosed(LEASE),
    enclosed(multipart("mixed", plain("Onward"), enclosed(LEASE))),
    multipart("digest", b"\r\nSubject: Lease\r\n" + LEASE),
    WRAPPERS["base64"](b"Subject: Lease\r\n" + LEASE),
    part("message/rfc822", quopri.encodestring(b"Subject: Lease\r\n" + LEASE), QUOTED),
]:
    body = multipart("mixed", plain("Fair?"), forward)
    case("10 forward", body, "Fair?", "From June", lacks=["JVBERi0"], **READS_PLAN)

for name, declared, start in [
    ("BILL.PDF", "application/x-download", b""),
    ("bill", "binary/octet-stream", b"\r\n"),
    ("bill.pdf", "text/plain", b""),
    ("bill.dat", "application/msword", b"\xef\xbb\xbf"),
]:
    file = in_base64(f'{declared}; name="{name}"', start + pdf("Due 84.10"))
    texts = {name: ["Due 84.10"]}
    for body in multipart("mixed", plain("Bill"), file), file:
        case("11 PDF", body, lacks=["%PDF"], attachments=[name], attachment_text_has=texts)

for row, codec, declared in [
    ("Müller\t-18,40 €", "utf-16", "application/vnd.ms-excel"),
    ('"Café; thé";1 234,50', "utf-8-sig", "text/csv; charset=us-ascii"),
    ("Оплата за аренду помещения;ООО Ромашка;1500,00", "cp1251", "application/octet-stream"),
    ("山田商事,請求書,12000", "cp932", "text/csv"),
    ("Crème brûlée;4,50 €", "cp1252", "text/csv; charset=utf-8"),
]:
    file = named("a.csv", f"Name;Sum\r\n{row}\r\n".encode(codec), declared)
    case("12 CSV", multipart("mixed", plain("x"), file), attachment_text_has={"a.csv": [row]})

for start, wrap in [
    (";TZID=Pacific Standard Time:20250415T050000", "alternative"),
    (';TZID="Asia/Tokyo":20250415T210000', "mixed"),
    (":20250415T120000Z", "alone"),
    (":20250415T120000Z", "file"),
    (";TZID=Customized Time Zone:20250415T140000", "+0200"),
    (";TZID=Customized Time Zone:20250415T070000", "-0500"),  # Another sender's, by the same name.
]:
    zone = (
        "BEGIN:VTIMEZONE\nTZID:Customized Time Zone\nBEGIN:STANDARD\nDTSTART:16010101T000000\n"
        f"TZOFFSETFROM:{wrap}\nTZOFFSETTO:{wrap}\nEND:STANDARD\nEND:VTIMEZONE\n"
    ) * ("Customized" in start)
    event = (
        f"BEGIN:VCALENDAR\nMETHOD:REQUEST\n{zone}BEGIN:VEVENT\nDTSTART{start}\nSUMMARY:Bud\n"
        " get für Q2\nLOCATION:Birch\\, floor 2\nORGANIZER;CN=Petra:MAILTO:p@example.com\n"
        "END:VEVENT\nEND:VCALENDAR\n"
    ).encode()
    body = in_base64("text/calendar; method=REQUEST", event)
    if wrap == "file":
        body = multipart("mixed", plain(""), named("a.ics", event, "text/calendar; method=REQUEST"))
    elif wrap in ("alternative", "mixed"):
        body = multipart(wrap, plain(""), html("<p>&nbsp;</p>"), body)
    facts = "Budget für Q2", "Birch, floor 2", "2025-04-15T12:00:00Z", "p@example.com"
    case("13 invitation", body, *facts, lacks=["BEGIN:V"])

STATUS = (
    "Reporting-MTA: dns; mx\n\nFinal-Recipient: rfc822;g@example.com\nAction: failed\n"
    "Diagnostic-Code: smtp;550 no such\n user\n\nFinal-Recipient: rfc822; h@example.com\n"
)
for report in [
    (part("message/delivery-status", STATUS), part("text/rfc822-headers", "Subject: Keys")),
    (in_base64("message/global-delivery-status", STATUS.encode()), enclosed(plain("x"))),
    (part("Message/Delivery-Status; name=details.txt", STATUS, "Content-Disposition: attachment"),),
]:
    body = multipart("report", multipart("alternative", plain("Sorry"), html("Sorry")), *report)
    case("14 bounce", body, "Sorry", "g@example.com", "h@example.com", "550 no such user")

SURVEY = multipart("mixed", multipart("alternative", plain("x"), html("Two metres")), PLAN)
for body in [
    multipart("signed", SURVEY, named("smime.p7s", b"MII", "application/x-pkcs7-signature")),
    multipart("signed", SURVEY, part("application/pgp-signature", "-----BEGIN PGP SIGNATURE-----")),
    opaque_signed(SURVEY),
    opaque_signed(SURVEY, "application/x-pkcs7-mime; name=smime.p7m"),
]:
    case("15 signed", body, "Two metres", lacks=["BEGIN PGP", "encrypted"], **READS_PLAN)

for parameters, text, seen in [
    ("format=flowed; delsp=yes", "会議は \n五階です", "会議は五階です"),
    ('Format="Flowed"', ">> one \n>> two\n> three \nfour", ">> one two\n> three \nfour"),
    ("format=flowed", " From here \n >on\n-- \nHal", "From here >on\n-- \nHal"),
    ("format=fixed", "one \ntwo", "one \ntwo"),
]:
    case("16 flowed", in_base64(f"text/plain; charset=utf-8; {parameters}", text.encode()), seen)

for head, name, to in [
    ("From: Okafor, Ngozi <n@example.com>\nTo: undisclosed-recipients:;", "Okafor, Ngozi", []),
    ("FROM : n@example.com (Ngozi O.)\nDate: soon\nTo: a@x.org; b@x.org", "Ngozi O.", "ab"),
    ('From: "O\'Neil, N."<n@example.com>\nTo: A: a@x.org;, B: "b, c" <b@x.org>;', "Neil, N.", "ab"),
    ("From: =?utf-8?Q?Oka=2C_N?= <n@example.com>\nTo: a@x.org,,\nTo: <b@x.org>", "Oka, N", "ab"),
]:
    people = {"from": "n@example.com", "from_name": name, "to": [f"{one}@x.org" for one in to]}
    case("17 odd headers", plain("Claims"), "Claims", head=head, **people)

LOG = "Content-Type: text/csv\nContent-Disposition: attachment; filename=r.csv\n\n"
for declared, line, ending in [
    ("boundary=AB", "--AB  ", ""),
    ('boundary="=_a b"', "--=_a b", "\n--=_a b\n"),
    ("\n\tBOUNDARY = AB;", "--AB", "\n--AB--trailer"),
    ("boundary=----=_Part/1", "------=_Part/1", "\n\n"),
]:
    text = f"{line}\n\nOne each\n{line}\n{LOG}north\n{line}\n{LOG}south{ending}"
    files = {"attachments": ["r.csv"] * 2, "attachment_text_has": {"r.csv": ["north", "south"]}}
    case("18 script", part(f"multipart/mixed; {declared}", text), "One each", lacks=[line], **files)
