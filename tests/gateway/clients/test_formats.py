import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.gateway.setup.clients.json_text import Json
from mailgw.gateway.setup.clients.toml_text import Toml

JSONC = Json(comments=True, trailing_commas=True)

words = st.text('a/*,"\\{}[]: \né', max_size=5)
values = st.recursive(
    st.none() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
gaps = st.sampled_from(["", " ", "\n\t", "\r\n  ", '/* ", } */', '// ,}"\n', "/**/", "/*\n//*/"])


def spelled(value, draw):
    if not isinstance(value, dict | list):
        return draw(gaps) + json.dumps(value) + draw(gaps)
    if isinstance(value, dict):
        items = [f"{spelled(key, draw)}:{spelled(one, draw)}" for key, one in value.items()]
    else:
        items = [spelled(one, draw) for one in value]
    trailing = "," if items and draw(st.booleans()) else ""
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return draw(gaps) + opening + ",".join(items) + trailing + draw(gaps) + closing + draw(gaps)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(words, values, max_size=3), st.dictionaries(words, values), st.data())
def test_adding_to_jsonc_only_inserts(top, servers, data):
    document = {"servers": servers} | top
    text = spelled(document, data.draw)
    assert JSONC.parse(text) == document
    edited = JSONC.put(text, ("servers", "new"), {"args": ["x"]})
    assert JSONC.parse(edited) == document | {"servers": servers | {"new": {"args": ["x"]}}}
    remaining = iter(edited)
    assert all(character in remaining for character in text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", '{\n  "k": [\n    1\n  ]\n}\n'),
        ("// soon", '// soon\n{\n  "k": [\n    1\n  ]\n}\n'),
        ('{\n\t"a": 1.0 // why\n}', '{\n\t"a": 1.0, // why\n\t"k": [\n\t\t1\n\t]\n}'),
        ('{\r\n "a": 1,\r\n}\r\n', '{\r\n "a": 1,\r\n "k": [\r\n  1\r\n ],\r\n}\r\n'),
        ('{"k": 0, "k": /* last */ 0}', '{"k": 0, "k": /* last */ [\n  1\n]}'),
    ],
)
def test_json_follows_the_files_own_layout(before, after):
    assert JSONC.put(before, ("k",), [1]) == after


@pytest.mark.parametrize("text", ["{,}", '{"a": [,]}', "{} /* open", "{} /*/", '{"a": NaN}', "[]"])
def test_broken_jsonc_is_not_repaired(text):
    with pytest.raises(ValueError):
        JSONC.parse(text)


@pytest.mark.parametrize("piece", ['"\\', "/* ", ", ", "[ ", " "])
def test_long_broken_input_is_scanned_once(piece):
    with pytest.raises((ValueError, RecursionError)):
        JSONC.parse("{" + piece * 300_000)


def test_toml_keeps_crlf():
    edited = Toml().put("# mine\r\na = 1\r\n", ("s", "t"), {"b": 2})
    assert edited == "# mine\r\na = 1\r\n\r\n[s.t]\r\nb = 2\r\n"
    assert tomllib.loads(edited) == {"a": 1, "s": {"t": {"b": 2}}}
