"""A copy from `fix --copy` or `resume --copy` holds its source's records, which may name an earlier folder."""

import pytest

from tests.agents import refused
from tests.agents.subjects import SUBJECTS
from tests.features.convert.test_commands import install, place


@pytest.mark.parametrize("agent", SUBJECTS)
def test_a_copy_of_a_moved_session_resumes_in_the_new_folder(home, agent):
    place(home, refused.with_call(agent), agent)
    (new := home.path / "new").mkdir()
    [moved] = home.riffd("move", home.path / "app", new, "--json").json["moved"]
    ran = home.riffd("resume", moved["to"], "--copy", PATH=install(home, agent))
    assert ran.out.startswith(f"{new} {agent} ")
    assert [each["project"] for each in home.riffd("sessions", "--json").json["sessions"]] == [str(new)] * 2
