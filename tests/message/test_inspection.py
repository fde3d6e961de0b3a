import pytest

from mailgw.message.auth import Check, authentication, derived_ids
from mailgw.message.compatibility import compatibility
from mailgw.message.headers import Headers
from mailgw.message.links import Link, links
from mailgw.message.parts import parse
from tests.message.mail import html, plain


@pytest.mark.parametrize(
    ("text", "url", "mismatch"),
    [
        ("https://bank.com/login", "https://evil.com/", True),
        ("Visit Bank.com today", "https://bank.com.evil.com/", True),
        ("bank.com", "https://bank.com@evil.com/", True),
        ("bank.com", "https://evil.com\\@bank.com/", True),
        ("bank.com", "https://bаnk.com/", True),
        ("bank.co.uk", "https://evil.co.uk/", True),
        ("bank.github.io", "https://evil.github.io/", True),
        ("www.bank.example", "http://192.0.2.1/", True),
        ("help@bank.com", "mailto:x@evil.com", True),
        ("www.bank.com", "https://click.BANK.com:8443/x", False),
        ("münchen.de", "https://xn--mnchen-3ya.de/", False),
        ("report.pdf, Node.js 2.5, files.zip", "https://x.org/", False),
        ("jo.li@x.org", "mailto:jo.li@x.org?subject=a", False),
    ],
)
def test_text_that_shows_another_domain_is_flagged(text, url, mismatch):
    assert links(parse(html(f'<a href="{url}">{text}</a>'))) == [Link(url, text, mismatch)]


def test_written_addresses_lose_only_the_punctuation_around_them():
    found = links(parse(plain("(https://x.org/a_(b)), <https://y.org/?q=1>. See www.z.org.")))
    urls = ["https://x.org/a_(b)", "https://y.org/?q=1", "https://www.z.org"]
    assert [link.url for link in found] == urls


def results(server, verdict):
    checks = "spf={0} smtp.mailfrom=a@bank.com; dkim={0} header.d=bank.com; dmarc={0}"
    return f"Authentication-Results: {server}{checks.format(verdict)} header.from=bank.com"


def received(host, protocol="ESMTPS"):
    return f"Received: from out.example (out.example [192.0.2.1]) by {host} with {protocol}; date"


def judge(trusted, *fields):
    raw = "\r\n".join([*fields, "From: a@bank.com"]).encode()
    return authentication(Headers.parse(raw), [trusted])


ENTRY, OWN, FORGED = (
    received("mx.home.org"),
    results("mx.home.org;", "fail"),
    results("mx.home.org;", "pass"),
)
GOOGLE = [
    "Received: by 2002:a05::1 with SMTP id x; date",
    received("mx.google.com"),
    "Received-SPF: x",
]
EXCHANGE, EOP = received("a.prod.outlook.com"), received("b.mail.protection.outlook.com")
PROTON = [
    f"Authentication-Results: mail.protonmail.ch; {check}"
    for check in ("dmarc=fail", "spf=fail", "arc=none", "dkim=fail", "dkim=pass", "dmarc=pass")
]


@pytest.mark.parametrize(
    ("trusted", "fields", "verdict"),
    [
        ("home.org", [OWN, ENTRY, FORGED], "fail"),
        ("home.org", [received("store", "LMTP"), OWN, ENTRY], "fail"),
        ("home.org", [ENTRY, FORGED], "unknown"),
        ("home.org", [ENTRY, FORGED, ENTRY], "unknown"),
        ("home.org", [ENTRY, received("store", "LMTP"), FORGED, ENTRY], "unknown"),
        ("home.org", [FORGED], "unknown"),
        ("home.org", [results("evilhome.org;", "pass"), ENTRY], "unknown"),
        ("home.org", [results("", "pass"), ENTRY], "unknown"),
        ("mx.google.com", [*GOOGLE, results("mx.google.com;", "pass")], "pass"),
        ("gmail.com", [*GOOGLE, *(results("mx.google.com;", v) for v in ("fail", "pass"))], "fail"),
        (
            "gmail.com",
            [received("smtp.gmail.com"), *GOOGLE, results("mx.google.com;", "pass")],
            "unknown",
        ),
        ("office365.com", [EXCHANGE, EXCHANGE, results("", "pass"), EOP], "pass"),
        ("office365.com", [EXCHANGE, EOP, results("", "pass"), EOP], "unknown"),
        ("protonmail.ch", [*PROTON[:4], received("mailin008.protonmail.ch"), *PROTON[4:]], "fail"),
        ("protonmail.ch", [received("mailin043.protonmail.ch"), *PROTON], "fail"),
    ],
)
def test_only_the_providers_own_record_counts(trusted, fields, verdict):
    found = judge(trusted, *fields)
    assert [found.spf.result, found.dkim.result, found.dmarc.result] == [verdict] * 3
    assert bool(found.notes) == (verdict == "unknown")


def test_text_that_the_sender_chose_cannot_add_a_result():
    value = 'home.org; spf=fail (a (b); dmarc=pass) smtp.mailfrom="x; dkim=pass "@evil.com'
    found = judge("home.org", f"Authentication-Results: {value}", ENTRY)
    assert (found.spf, found.dkim, found.dmarc) == (Check("fail", "evil.com"), Check(), Check())


def test_a_pass_for_another_domain_and_a_different_reply_to_are_pointed_out():
    value = "home.org; dkim=fail header.d=bank.com; dkim=pass header.i=@evil.com"
    found = judge("home.org", f"Authentication-Results: {value}", ENTRY, "Reply-To: b@evil.com")
    assert (found.dkim, found.reply_to) == (Check("pass", "evil.com"), "b@evil.com")
    assert "another domain" in found.notes[0]
    assert judge("home.org", "Reply-To: Bank <A@bank.com>").reply_to == ""


def test_derived_ids_are_never_a_public_suffix():
    assert derived_ids("imap.host.co.uk", "me@Home.org") == ["host.co.uk", "home.org"]


def test_compatibility_names_what_is_used_and_who_lacks_it():
    style = "<style>@media (prefers-color-scheme:dark){a:hover{width:calc(1px + 2rem)}}</style>"
    source = f'{style}<p style="display:flex">border-radius: 4px<video></video>'
    report = compatibility(parse(html(source)))
    gaps = {gap.feature: gap.unsupported_in for gap in report.gaps}
    assert "Outlook Windows" in gaps["display:flex"]
    assert "Gmail" in gaps["<video> element"]
    assert {":hover", "rem unit", "CSS calc() function", "@media (prefers-color-scheme)"} <= set(
        gaps
    )
    assert not {"border-radius", "display:grid"} & set(gaps)
    assert "caniemail.com" in report.source
    assert compatibility(parse(plain("x"))) is None
