"""`riffd explain` leads with the one command to run."""

import re

import pytest

from tests.acting import about
from tests.agents import refused
from tests.agents.claude import stuck
from tests.agents.refused import data_of, png, refuse, with_call
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.builder import broken_chain, turns
from tests.features.search.asking import caught_up


@pytest.fixture
def project(home):
    (home.path / "app").mkdir()
    return (home.path / "app").resolve()


@pytest.fixture
def place(home, project):
    return lambda agent, data: SUBJECTS[agent].place(
        home.path, bytes(data).replace(PROJECT.encode(), bytes(project)), str(project)
    )


async def command_for(service, session):
    explained = await about(service, "explain", session)
    return explained["next_step"]["command"].replace(explained["session"], "ID")


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "pi"])
async def test_a_refusal_leads_with_its_fix_or_else_with_a_conversion(place, start_service, agent):
    service = await start_service()
    path = place(agent, refuse(agent, with_call(agent), "Something new."))
    assert await command_for(service, path) == f"riffd resume ID --in {agent}"
    place(agent, refuse(agent, with_call(agent, images=[png()]), "Could not process image"))
    assert await command_for(service, path) == "riffd resume --unsafe ID"
    place(agent, data_of(with_call(agent)))
    assert (explained := await about(service, "explain", path))["next_step"]["command"] == explained["resume"]


async def test_an_error_about_the_account_needs_no_repair_and_no_copy(place, start_service):
    path = place("claude", stuck.refused("Your credit balance is too low"))
    assert (await command_for(await start_service(), path)).endswith("claude --resume ID")


async def test_a_deleted_session_is_resumed_and_a_shortened_one_is_restored(place, start_service):
    path = place("claude", turns(8))
    service = await caught_up(start_service)
    place("claude", turns(2))
    assert await command_for(service, path) == "riffd restore --version 1 --force ID"
    place("claude", turns(8)).unlink()
    assert await command_for(await caught_up(start_service), path) == "riffd resume ID"


async def test_a_file_that_no_client_would_find_is_fixed_by_its_path(home, start_service):
    (path := home.path / "a copy.jsonl").write_bytes(bytes(broken_chain()))
    assert await command_for(await start_service(), path) == f"riffd fix '{path.resolve().parent}/ID.jsonl'"


def test_the_command_comes_first_and_has_at_most_one_alternative(home, place):
    path = place("claude", stuck.refused())
    assert re.findall(r"riffd \w+ [^\n`]+", home.riffd("explain", path).out) == [
        f"riffd resume {path.stem} --in claude",
        f"riffd fix --copy --last-accepted {path}",
    ]


def test_a_session_whose_project_is_gone_is_never_called_fine(home, project, place):
    path = place("pi", data_of(with_call("pi")))
    assert "Nothing is wrong" in home.riffd("explain", path).out
    project.rmdir()
    explained = home.riffd("explain", path).out
    assert "Nothing is wrong" not in explained
    assert f"Its project's folder is gone: {project}" in explained
    assert f"Run: riffd move {project} NEW" in explained


def test_a_rollout_in_the_first_format_leads_with_a_conversion(home, place):
    path = place("codex", refused.FILES["codex/first_format.jsonl"])
    explained = home.riffd("explain", path).out
    assert f"Run: riffd resume {path.stem[-36:]} --in codex" in explained
    assert "A resume would load 0 of" in explained
    assert "Nothing is wrong" not in explained
    assert "--in codex" in home.riffd("explain", path.rename(home.path / "from a bug report.jsonl")).out
