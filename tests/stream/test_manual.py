import doctest
import re
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs/reference/stream.md"


def read_examples():
    blocks = re.findall(r"^```pycon\n(.*?)^```", MANUAL.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return doctest.DocTestParser().get_doctest("\n".join(blocks), {}, MANUAL.name, None, 0)


def test_the_examples_in_the_manual_give_what_they_show():
    results = doctest.DocTestRunner().run(read_examples())
    assert results.attempted > 0
    assert results.failed == 0
