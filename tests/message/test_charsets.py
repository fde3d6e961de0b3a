import pytest

from mailgw.message.charsets import decode_text


@pytest.mark.parametrize(
    ("text", "actual", "label"),
    [
        ("王喆 𠀀", "gb18030", "gb2312"),
        ("①髙橋㈱", "cp932", "Shift_JIS"),
        ("똠방각하", "cp949", "ks_c_5601-1987"),
        ("ｶﾀｶﾅと漢字", "iso2022_jp_ext", "iso-2022-jp"),
        ("すみません", "iso2022_jp", None),
        ("“€5”", "cp1252", "ISO-8859-1"),
        ("“İş” €", "cp1254", "iso-8859-9"),
        ("Grüße", "utf-8", "iso-8859-1"),
        ("Привет", "utf-8", "windows-1251"),
        ("Łódź", "utf-8", "us-ascii"),
        ("Łódź", "utf-8", "no-such-charset"),
        ("Łódź", "utf-8", "zlib"),
        ("Łódź", "utf-8-sig", None),
        ("Łódź", "utf-16", "utf-8"),
        ("Łódź", "utf-7", "unicode-1-1-utf-7"),
        ("Grüße aus München", "cp1252", "utf-8"),
        ("It’s £40 – “fine” by me", "cp1252", None),
        ("Não é possível confirmar a reunião", "cp1252", "us-ascii"),
        ("Привет, как дела? Отчёт во вложении.", "cp1251", None),
        ("王喆下周一到岗，工位在三楼东侧。", "gbk", "utf-8"),
    ],
)
def test_text_survives_its_label(text, actual, label):
    assert decode_text(text.encode(actual), label) == text


@pytest.mark.parametrize("label", ["utf-8", None])
def test_one_broken_character_does_not_garble_the_rest(label):
    assert decode_text("Grüße für Zoë".encode()[:-1], label) == "Grüße für Zo\ufffd"
