"""The composer, read back with the standard library's parser."""

from dataclasses import replace
from email.header import decode_header, make_header

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.accounts.account import Account, Endpoint
from mailgw.accounts.profile import Profile
from mailgw.message.addresses import Address
from mailgw.message.compose import files
from mailgw.message.compose.composer import Letter, compose
from mailgw.message.compose.fields import address_field
from mailgw.message.compose.markup import self_contained
from mailgw.message.compose.mime import File
from mailgw.message.compose.original import forwarded_files
from mailgw.message.compose.outgoing import from_draft
from mailgw.message.compose.question import question
from mailgw.message.compose.recipients import is_trusted, typed_addresses
from mailgw.message.headers import Headers
from mailgw.message.invisible import one_line
from mailgw.message.parts import parse
from mailgw.model.errors import InvalidInput, LimitExceeded, NotFound
from tests.rig.letters import letter
from tests.sending.support import BOB, files_of, margin_lines, parsed, text_of

ME, ALIAS, ADA = "me@example.com", "sales@example.com", "ada@example.org"
ACCOUNT = Account(
    name="work",
    email=ME,
    username=ME,
    profile=Profile(name="generic"),
    imap=Endpoint("imap", "127.0.0.1", 993, "tls"),
    aliases=(ALIAS,),
)

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
TRICKS = st.sampled_from(
    ["=?utf-8?q?=0D=0AX:?=", '"', "\\", ",", ";", " ", "x" * 1000, "From ", "."]
)
LINES = st.lists(TRICKS | st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]))).map("".join)
TEXTS = st.lists(LINES | st.sampled_from(["\n", "\r\n", "\r", "\x0c", "\u2028"])).map("".join)


def written(original=None, attached=(), account=ACCOUNT, **fields):
    outgoing = compose(account, Letter(**fields), original and parse(original), attached).outgoing
    return parsed(outgoing.as_bytes(with_bcc=True))


def addresses(message, name):
    return [one.addr_spec for one in message[name].addresses] if message[name] else []


@seeded
@given(LINES.filter(lambda one: len(one) <= 2000), TEXTS, LINES, st.binary())
def test_whatever_is_written_reads_back_and_stays_in_its_place(subject, text, name, data):
    given_letter = Letter(to=[BOB], subject=subject, text=text)
    outgoing = compose(ACCOUNT, given_letter, None, [File(name, "image/png", data)]).outgoing
    raw = outgoing.as_bytes(with_bcc=True)
    message = parsed(raw)
    assert raw.isascii()
    assert raw.count(b"\r") == raw.count(b"\n") == raw.count(b"\r\n")
    assert max(map(len, raw.split(b"\r\n"))) <= 998
    usual = {"Date", "Message-ID", "From", "To", "MIME-Version", "Content-Type"}
    assert set(message) - {"Subject"} == usual
    assert (message["Subject"] or "").strip() == subject.strip()
    assert text_of(message).rstrip() == text.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    expected_name = one_line(name).replace("=?", "=_")[-255:].strip() or "attachment"
    ((found_name, found_data),) = files_of(message).items()
    assert found_data == data
    assert found_name.strip('"<>') == expected_name.strip('"<>') or "\\" in name
    assert from_draft(raw, outgoing.sender, ()).fingerprint == outgoing.fingerprint
    assert len(margin_lines(question("work", outgoing, {}))) == 9


@seeded
@given(LINES.map(lambda name: one_line(name)[:200].strip()))
def test_no_name_changes_an_address(name):
    field = address_field("To", [Address(name, BOB), Address("", ADA)])
    assert addresses(parsed(field), "To") == [BOB, ADA]
    assert [one.address for one in Headers.parse(field).addresses("to")] == [BOB, ADA]
    if not name.isascii():
        assert str(make_header(decode_header(field[4:].decode().rpartition(" <")[0]))) == name


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (" bob@Example.NET ", [BOB]),
        ("Lee, Bob <bob@example.net>", [BOB]),
        (f"{BOB}; Ada <{ADA}>,", [BOB, ADA]),
        (f"{BOB} <{BOB}>", [BOB]),
        (f"<mailto:{BOB}>", [BOB]),
        (f"mailto:{BOB}", [BOB]),
        (f"Bob <{BOB}>, {ADA}", [BOB, ADA]),
        (f'{ADA}, "B, \\"o\\" b" <{BOB}>', [ADA, BOB]),
        ("o'neil+x@example.net", ["o'neil+x@example.net"]),
        ("a@straße.example", ["a@xn--strae-oqa.example"]),
        ("用户@例子.example", ["用户@xn--fsqu00a.example"]),
    ],
)
def test_addresses_as_people_type_them(entry, expected):
    assert [one.address for one in typed_addresses([entry], "to")] == expected


@pytest.mark.parametrize(
    "entry",
    [
        *(
            "Bob",
            "bob@",
            "@example.net",
            "a..b@example.net",
            "bob@exa_mple.net",
            "b@[10.0.0.1]",
            "b\u3164@example.net",
        ),
        *(
            "bob smith@example.net",
            "<bob smith@example.net>",
            f"Cy, {BOB}",
            f"{ADA} <{BOB}> x",
            f"{BOB}, Cy",
        ),
    ],
)
def test_what_is_not_clearly_an_address_is_refused(entry):
    with pytest.raises(InvalidInput, match="address"):
        typed_addresses([entry], "to")


def test_a_header_behind_a_bare_carriage_return_counts_in_a_draft():
    """SMTP would turn that into a line break on the way."""
    outgoing = from_draft(f"To: {BOB}\nX-Note: a\rCc: {ADA}\n\nHi".encode(), Address("", ME), ())
    assert outgoing.recipients == (BOB, ADA)


def test_trust_ignores_case_and_the_spelling_of_a_domain():
    assert is_trusted("BOB@example.net", [BOB])
    assert is_trusted("a@xn--bcher-kva.example", ["*@bücher.example"])


@pytest.mark.parametrize(
    ("original", "to_all", "to", "cc"),
    [
        ({"to": [ME, BOB]}, False, [ADA], []),
        (
            {"to": ["ME@example.com", BOB], "cc": [ALIAS, ADA, "me+x@example.com"]},
            True,
            [ADA],
            [BOB],
        ),
        ({"to": ME, "headers": {"Reply-To": BOB}}, True, [BOB], []),
        ({"sender": ME, "to": BOB, "cc": ADA}, False, [BOB], []),
        ({"sender": ME, "to": BOB, "cc": ADA}, True, [BOB], [ADA]),
        ({"sender": ME, "to": ME}, True, [ME], []),
        ({"sender": ME, "to": ME, "headers": {"Reply-To": BOB}}, False, [BOB], []),
        ({"to": "undisclosed-recipients:;"}, True, [ADA], []),
    ],
)
def test_who_a_reply_goes_to(original, to_all, to, cc):
    reply = written(letter(**original), reply_to_ref="ref", reply_all=to_all)
    assert (addresses(reply, "To"), addresses(reply, "Cc")) == (to, cc)


def test_a_reply_comes_from_the_alias_that_was_written_to():
    reply = written(letter("AW: Plan", to=ALIAS), reply_to_ref="ref", to=[BOB])
    assert (reply["From"], reply["To"], reply["Subject"]) == (ALIAS, BOB, "AW: Plan")


def test_a_reply_comes_from_a_tagged_alias_rather_than_its_base():
    account = replace(ACCOUNT, aliases=(tagged := "me+shop@example.com",))
    assert written(letter(to=tagged), account=account, reply_to_ref="ref")["From"] == tagged


@pytest.mark.parametrize("reply_to", ["Ada", '"Ada" <>', "nobody:;"])
def test_a_reply_to_without_an_address_does_not_count(reply_to):
    original = f"From: {ADA}\r\nReply-To: {reply_to}\r\nTo: {ME}, {BOB}\r\n\r\nHi".encode()
    reply = written(original, reply_to_ref="ref", reply_all=True)
    assert (addresses(reply, "To"), addresses(reply, "Cc")) == ([ADA], [BOB])


def test_a_forward_keeps_inline_ciphertext():
    block = "-----BEGIN PGP MESSAGE-----\n\nhQEMA1234\n-----END PGP MESSAGE-----\n"
    (file,) = forwarded_files(parse(letter(text=block)))
    assert (file.name, file.data.decode().splitlines()) == ("encrypted.asc", block.splitlines())


def test_long_and_odd_message_ids_survive_or_are_left_out():
    long = f"<{'x' * 200}@example.org>"
    original = f"From: {ADA}\r\nIn-Reply-To: <ü@x> <a@x>\r\nMessage-ID: {long}\r\n\r\nHi".encode()
    reply = written(original, reply_to_ref="ref")
    assert dict(reply.raw_items())["References"].split() == ["<a@x>", long]
    assert "In-Reply-To" not in written(letter(message_id=""), reply_to_ref="ref")


def test_the_signature_comes_once_and_before_the_quote():
    account = replace(ACCOUNT, signature="Ann <Sales>")
    reply = written(letter(text="Old"), account=account, reply_to_ref="ref", html="<p>New</p>")
    assert text_of(reply).startswith("New\n\n-- \nAnn <Sales>\n\nOn ")
    assert "Ann &lt;Sales&gt;" in text_of(reply, "html")
    assert "<blockquote>Old</blockquote>" in text_of(reply, "html")
    assert text_of(written(account=account, text="Bye\nAnn <Sales>")).count("Ann") == 1


def test_a_reply_quotes_the_start_and_a_forward_everything_visible():
    url = "https://example.org/?" + "x" * 400
    html = f'{"<p>line</p>" * 200}<a href="{url}">End</a><p style="display:none">Hidden</p>'
    assert text_of(written(letter(html=html), reply_to_ref="ref")).endswith("> [...]\n")
    forwarded = text_of(written(letter(html=html), forward_ref="ref"))
    assert url in forwarded
    assert "Hidden" not in forwarded


def test_ordinary_formatting_is_kept():
    html = (
        '<p style="color:rgb(1, 2, 3);font-family:\'A B\', serif">A <a href="https://x.example/?a=1'
        '&amp;b">link</a></p>'
        '<table border="1"><tbody><tr><td colspan="2">B</td></tr></tbody></table>'
    )
    assert self_contained(html) == (html, False)
    assert self_contained('<img src="https://x.example/a.png" alt="A">') == ('<img alt="A">', True)
    assert self_contained('<img src="cid:logo" alt="A">') == ('<img alt="A">', True)


def test_files_come_from_the_attachments_folder_by_default(monkeypatch):
    ACCOUNT.attachments_dir.mkdir(parents=True)
    (ACCOUNT.attachments_dir / "a.txt").write_text("é", encoding="utf-8")
    names = ["a.txt", str(ACCOUNT.attachments_dir / "a.txt")]
    expected = File("a.txt", "text/plain", "é".encode(), "utf-8")
    assert files.read_files(ACCOUNT, names, []) == [expected] * 2
    with pytest.raises(NotFound, match="Check the path"):
        files.read_files(ACCOUNT, ["b.txt"], [])
    monkeypatch.setattr(files, "MAX_BYTES", 3)
    with pytest.raises(LimitExceeded):
        files.read_files(ACCOUNT, names, [])


@pytest.mark.parametrize(
    "fields",
    [
        {"to": [f"p{number}@example.net" for number in range(101)]},
        {"subject": "x" * 2001},
        {"text": "x" * 2_000_001},
        {"html": "<div>" * 100_000},
    ],
    ids=["recipients", "subject", "text", "nesting"],
)
def test_limits(fields):
    with pytest.raises(LimitExceeded):
        written(**fields)


def draft_to(value):
    return from_draft(f"To: {value}\r\n\r\nHello".encode(), Address("", ME), ())


@pytest.mark.parametrize(
    "value",
    [
        "{0} {1}",
        "Bob <{0}> Ada <{1}>",
        "<{0}> {1}",
        "bob smith@example.net",
        "{0}, ada smith@example.org",
    ],
)
def test_a_draft_with_unclear_recipients_is_refused(value):
    with pytest.raises(InvalidInput, match="not clearly an address"):
        draft_to(value.format(BOB, ADA))


@pytest.mark.parametrize(
    "value",
    [
        "{0}; {1}",
        "{0} (Bob),\r\n\tAda (work) <{1}>,",
        "Team: {0}, {1};",
        '"My Team": {0} (Bob (work)), {1};',
        '{0}, Others: "Lee, Ada: (x" <{1}>;',
        "Lee, Bob <{0}>, =?utf-8?q?=C3=85da?= <{1}>",
    ],
)
def test_a_draft_names_its_recipients_in_any_clear_way(value):
    assert [one.address for one in draft_to(value.format(BOB, ADA)).to] == [BOB, ADA]
