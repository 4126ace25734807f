"""The daemon's first start in a home full of healthy sessions."""

import shutil

import pytest

from tests.home import FIXTURES, PUBLIC, wait_for
from tests.judging import needs_public


@pytest.mark.parametrize(
    "folder", [FIXTURES / "recorded", pytest.param(PUBLIC, marks=needs_public)], ids=["recorded", "public"]
)
def test_the_daemon_edits_and_flags_no_healthy_transcript(home, folder):
    shutil.copytree(folder, home.projects, ignore=shutil.ignore_patterns("damaged_*"), copy_function=shutil.copyfile)
    home.write((FIXTURES / "reported" / "first_prompt_edited.jsonl").read_bytes())
    before = {path: path.read_bytes() for path in home.projects.rglob("*.jsonl")}
    # Its repair shows that this daemon does edit.
    split = home.write((FIXTURES / "reported" / "prompt_split_by_one_raw_newline.jsonl").read_bytes())
    daemon = home.daemon()
    wait_for(lambda: b"USER_4\\nand more" in split.read_bytes())
    sessions = 1 + sum(map(bool, before.values()))
    wait_for(lambda: daemon.query("count(SELECT 1 FROM session)") == sessions)
    daemon.wait_until()
    assert daemon.stop() == 0
    assert [path for path, data in before.items() if path.read_bytes() != data] == []
    assert home.riffd("scan").code == 0
    assert len(home.riffd("query", "--json", "SELECT rule FROM issue").json) == 1
