import re
from pathlib import Path

TESTS = Path(__file__).parent.parent


def test_every_test_that_the_security_page_cites_exists():
    page = (TESTS.parent / "docs" / "security.md").read_text(encoding="utf-8")
    cited = [
        (file or "sending/test_hostile.py", name)
        for file, names in re.findall(r"\| (?:`(\S+\.py)`: )?(`.*`) \|$", page, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", names)
    ]
    assert len(cited) > 50
    sources = {file: (TESTS / file).read_text(encoding="utf-8") for file, _ in cited}
    assert [one for one in cited if f"def test_{one[1]}(" not in sources[one[0]]] == []
