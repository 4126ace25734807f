"""Which agents are watched, and how a command is narrowed to one."""

import os
from random import Random

import pytest

from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource
from riffd.storage.load_settings import load_settings
from tests.acting import query, status
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.facade import perform
from tests.home import wait_for

pytestmark = pytest.mark.slow

OTHERS = {name: subject for name, subject in SUBJECTS.items() if name != "claude"}
each_other = pytest.mark.parametrize("subject", OTHERS.values(), ids=OTHERS)


def with_issues(subject, *, minor):
    """A generated session whose issues all have safe fixes, and are all minor or all grave."""
    for random in map(Random, range(1000)):
        data = subject.plant(subject.healthy(random), [random.choice(subject.faults)], random).data
        issues = subject.inspector.read(source := BytesSource(data)).check(source).issues
        if issues and all(issue.fix == "safe" and (issue.severity == "minor") == minor for issue in issues):
            return data
    return None


def states(status):
    return {agent["name"]: agent["state"] for agent in status["agents"]}


def new_ones(status):
    return [agent["name"] for agent in status["agents"] if agent["new"]]


def test_an_agent_that_is_installed_later_is_found_and_named_as_new(home):
    SUBJECTS["claude"].place(home.path, SUBJECTS["claude"].healthy(Random(0)))
    before = (daemon := home.daemon()).wait_until(sessions=1)
    assert states(before) == {"claude": "watched", **dict.fromkeys(OTHERS, "not installed")}
    assert [folder["path"] for folder in before["folders"]] == [str(home.projects)]
    assert new_ones(before) == []
    for subject in OTHERS.values():
        subject.place(home.path, with_issues(subject, minor=False))
    after = daemon.wait_until(sessions=len(SUBJECTS), repairs=len(OTHERS))
    assert set(states(after).values()) == {"watched"}
    assert new_ones(after) == sorted(OTHERS)
    assert "Newly watched" in home.riffd("status").out


@each_other
async def test_an_upgrade_names_the_new_agent_and_edits_only_what_is_grave(home, start_service, subject):
    SUBJECTS["claude"].place(home.path, SUBJECTS["claude"].healthy(Random(0)))
    await (await start_service()).catch_up()
    (home.data / "agents.json").unlink()  # As the first release left it.
    grave = subject.place(home.path, damaged := with_issues(subject, minor=False))
    others = [
        subject.place(home.path, data)
        for data in (subject.healthy(Random(-1000)), with_issues(subject, minor=True))
        if data
    ]
    before = {path: path.read_bytes() for path in others}
    wait_for(lambda: os.utime(home.path) or home.path.stat().st_ctime_ns > others[-1].stat().st_ctime_ns)
    await (service := await start_service()).catch_up()
    assert new_ones(await status(service)) == [subject.name]
    assert grave.read_bytes() != damaged
    assert {path: path.read_bytes() for path in others} == before


async def test_on_a_first_start_no_agent_is_new(home, start_service):
    for subject in SUBJECTS.values():
        subject.place(home.path, subject.healthy(Random(0)))
    await (await start_service()).catch_up()
    assert new_ones(await status(await start_service())) == []


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
@pytest.mark.parametrize("is_named", [False, True])
async def test_an_agent_that_is_switched_off_is_neither_read_nor_edited(home, start_service, subject, is_named):
    before = (path := subject.place(home.path, with_issues(subject, minor=False))).read_bytes()
    watch = [subject.agent.layout.folders()[0]] * is_named
    await (service := await start_service(agents={"disabled": [subject.name.upper()]}, watch=watch)).catch_up()
    assert states(await status(service))[subject.name] == "off"
    assert service.catalog.entries == {}
    assert path.read_bytes() == before


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_an_issue_from_before_its_project_was_excluded_is_not_repaired(home, start_service, subject):
    before = (path := subject.place(home.path, with_issues(subject, minor=False))).read_bytes()
    await (await start_service(mode="observe")).catch_up()
    await (await start_service(exclude=[PROJECT])).catch_up()
    assert path.read_bytes() == before


@each_other
async def test_named_folders_mean_just_those(home, start_service, subject):
    subject.place(home.path, with_issues(subject, minor=False))
    await (service := await start_service(watch=[home.projects])).catch_up()
    assert states(await status(service))[subject.name] == "not in `watch`"
    assert service.catalog.entries == {}
    assert service.scope.watched_for(subject.agent) == str(subject.agent.layout.folders()[0])


@pytest.mark.parametrize(("names", "message"), [(["cursor"], "no agent 'cursor'"), ([*SUBJECTS], "no agent to watch")])
def test_a_bad_list_of_agents_is_refused(names, message):
    with pytest.raises(RiffdError, match=message):
        load_settings(agents={"disabled": names})


async def test_operations_and_tables_narrow_to_one_agent(home, start_service):
    paths = {name: subject.place(home.path, with_issues(subject, minor=False)) for name, subject in SUBJECTS.items()}
    await (service := await start_service()).catch_up()
    responses = []
    for name, path in paths.items():
        for operation in ("sessions", "repairs"):
            found = (await perform(service, operation, {"agent": name}))[operation]
            assert [each["path"] for each in found] == [str(path)]
        assert await perform(service, "latest", {"cwd": "/home/dev/app", "agent": name}) == str(path)
        assert await query(service, f"SELECT VALUE path FROM repair WHERE session.agent = '{name}'") == [str(path)]
        responses.append(
            (await perform(service, "duplicates", {"targets": [], "cwd": "/", "agent": name}))["responses"]
        )
    assert all(responses)
    assert sum(responses) == (await perform(service, "duplicates", {"targets": [], "cwd": "/"}))["responses"]
    for path in paths.values():
        path.unlink()
    await perform(service, "restore_many", {"sessions": [], "cwd": "/", "agent": "pi"})
    assert [name for name, path in paths.items() if path.exists()] == ["pi"]


def test_commands_narrow_to_one_agent(home):
    for subject in SUBJECTS.values():
        subject.place(home.path, with_issues(subject, minor=False))
    assert {issue["agent"] for issue in home.riffd("scan", "--json").json["issues"]} == set(SUBJECTS)
    assert len(home.riffd("fix", "--json", "--agent", "Codex", home.path).json["repairs"]) == 1
    assert home.riffd("scan", "--agent", "codex").code == 0
    assert {line.split('"agent": "')[1][:5] for line in home.riffd("events", "--agent", "codex").out.splitlines()} == {
        "codex"
    }
    assert all("pi" in rule["agents"] for rule in home.riffd("rules", "--json", "--agent", "pi").json["rules"])
    assert "riffd knows claude, codex, gemini, pi" in home.riffd("scan", "--agent", "cursor").err
