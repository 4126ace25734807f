"""A copy under any name is told by its content."""

from random import Random

import pytest

from tests.agents.subjects import SUBJECTS
from tests.builder import turns
from tests.daemon.test_agents import each_other, with_issues


@each_other
def test_it_is_scanned_explained_repaired_and_undone_as_its_agents(home, subject):
    (path := home.path / "from a bug report.jsonl").write_bytes(data := with_issues(subject, minor=False))
    assert {issue["agent"] for issue in home.riffd("scan", "--json", home.path).json["issues"]} == {subject.name}
    assert home.riffd("explain", "--json", path.name).json["agent"] == subject.name
    (repair,) = home.riffd("fix", "--json", path.name).json["repairs"]
    assert home.riffd("scan", path.name).code == 0
    assert home.riffd("undo", repair["id"]).code == 0
    assert path.read_bytes() == data
    path.unlink()
    assert [each["agent"] for each in home.riffd("sessions", "--json").json["sessions"]] == [subject.name]


@pytest.mark.parametrize("name", ["codex", "pi"])
def test_a_file_that_two_agents_could_have_written_is_not_given_to_either(home, name):
    (path := home.path / "mixed.jsonl").write_bytes(bytes(turns(30)) + SUBJECTS[name].healthy(Random(0)))
    assert home.riffd("explain", "--json", path).json["agent"] == "claude"
