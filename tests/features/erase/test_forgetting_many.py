"""`riffd forget --project` and `--before`."""

from pathlib import Path

import pytest

from tests.agents.claude.examples import subagent
from tests.agents.codex.builder import rollouts
from tests.facade import perform
from tests.features.erase.aging import archive_and_delete, continued, dated, session
from tests.features.erase.searching import holders
from tests.features.erase.test_pruning import listed
from tests.home import RIFFD
from tests.resume_kit.codex.client import path_for
from tests.terminal import ENTER, Terminal

pytestmark = pytest.mark.slow


@pytest.fixture
def paths(home):
    def write(word, days_ago, project):
        data = session(word, days_ago).replace(b"/home/dev/app", project.encode())
        return home.write(data, f"../{project.replace('/', '-')}/{word}.jsonl").resolve()

    paths = {
        "aardvark": write("aardvark", 400, "/home/dev/app"),
        "bobcat": write("bobcat", 5, "/home/dev/app/web"),
        "cheetah": write("cheetah", 400, "/home/dev/application"),
    }
    archive_and_delete(home, paths["aardvark"])
    return paths


@pytest.mark.parametrize(
    ("options", "erased"),
    [
        (["--project", "/home/dev/app"], {"aardvark", "bobcat"}),
        (["--before", "1y"], {"aardvark", "cheetah"}),
        (["--project", "/home/dev/app", "--before", "1y"], {"aardvark"}),
    ],
)
def test_it_erases_exactly_the_sessions_that_match(home, paths, options, erased):
    home.riffd("search", "about")
    assert {
        each["session"] for each in home.riffd("forget", *options, "--dry-run", "--json").json["sessions"]
    } == erased
    assert listed(home) == paths.keys()
    assert home.riffd("forget", *options, "--yes", "--json").json["database_updated"]
    assert listed(home) == paths.keys() - erased
    assert [word for word in paths if holders(home.data, f"about {word}")] == sorted(paths.keys() - erased)
    assert paths["bobcat"].exists()
    assert home.riffd("verify").code == 0


def test_it_lists_the_sessions_before_it_asks_and_erases_no_others(home, paths):
    with Terminal(120) as terminal:
        process = home.spawn([RIFFD, "forget", "--before", "1y"], **terminal.streams, stdout=terminal.device)
        terminal.wait_for("about cheetah", "the only copy  about aardvark", "Forget 2 sessions?")
        latecomer = home.write(session("dingo", 400))
        terminal.type("y" + ENTER)
        assert terminal.wait_for_exit(process) == 0
    assert listed(home) == {"bobcat", latecomer.stem}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--before", "1y"], "--yes forgets the 2 sessions"),
        (["--project", "", "--before", "1y", "--yes"], "need a value"),
        (["--before", "soon", "--yes"], "is no time"),
        (["--yes"], "Give one SESSION"),
        (["bobcat", "--before", "1y"], "Give one SESSION"),
        (["bobcat", "--dry-run"], "--dry-run goes only"),
    ],
)
def test_an_unclear_request_erases_nothing(home, paths, arguments, said):
    ran = home.riffd("forget", *arguments)
    assert ran.code == 2
    assert said in ran.err
    assert listed(home) == paths.keys()


def test_a_recent_subagent_keeps_its_session(home):
    main = home.write(session("aardvark", 400))
    home.write(dated(subagent().turn(1), 3), f"{main.stem}/subagents/agent-a1.jsonl")
    assert "No archived session matches" in home.riffd("forget", "--before", "1y").out


def test_a_name_that_fits_two_projects_is_refused(home):
    for owner in ("work", "clients"):
        home.write(
            session(owner, 1).replace(b"dev/app", f"{owner}/api".encode()), f"../-home-{owner}-api/{owner}.jsonl"
        )
    assert (
        "names several projects: /home/clients/api, /home/work/api"
        in home.riffd("forget", "--project", "api", "-y").err
    )


def test_turns_that_riffd_has_not_read_keep_a_session(home):
    old, new = continued()
    path = home.write(old)
    home.riffd("run", "--once")
    home.configure('exclude = ["/home/dev/app"]')
    assert home.riffd("forget", "--before", "1y", "--dry-run", "--json").json["sessions"]
    path.write_bytes(old + new)
    assert home.riffd("forget", "--before", "1y", "--yes", "--json").json["sessions"] == []


def test_the_base_of_a_recent_fork_stays_and_is_named(home):
    files = {name: data for name, data in sorted(rollouts().items()) if name.startswith("recorded/fork/")}
    paths = [path_for(home.path, "").with_stem(Path(name).name) for name in files]
    for path, data, days_ago in zip(paths, files.values(), (400, 1), strict=True):
        path.write_bytes(dated(data, days_ago))
    archive_and_delete(home, *paths)
    result = home.riffd("forget", "--before", "1y", "--yes", "--json").json
    assert (result["sessions"], result["kept"]) == ([], [str(paths[0])])


async def test_a_daemon_also_forgets_the_sessions_that_it_has_not_read_yet(home, start_service):
    path, service = home.write(session("aardvark", 400)), await start_service()
    service.pose_as_daemon()
    result = await perform(service, "forget_many", {"project": "/home/dev/app"})
    assert [each["path"] for each in result["sessions"]] == [str(path)]
