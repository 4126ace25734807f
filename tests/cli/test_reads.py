import pytest

from tests.agents.pi import builder as pi
from tests.agents.pi.subject import SUBJECT as PI
from tests.builder import Transcript, call, result
from tests.home import PUBLIC


def rereading(name):
    transcript = Transcript()
    transcript.user("Look")
    for call_id in ("t1", "t2"):
        transcript.assistant(call(call_id, file_path=name))
        transcript.user(result(call_id, "x" * 8000))
    return transcript


def test_waste_reads_given_paths_once_without_any_state_and_shows_names_as_text(home):
    path = home.write(rereading("/app/\x1b[2J[bold]a.txt"))
    ran = home.riffd("waste", path, home.projects)
    assert ran.code == 0
    assert "1 wasted call in 1 transcript, about 2,000 tokens." in ran.out
    assert r"/app/\x1b[2J[bold]a.txt" in ran.out
    assert not home.data.exists()


def test_waste_covers_every_session_with_no_daemon(home):
    for name in ("a", "b"):
        home.write(rereading(name))
    report = home.riffd("waste", "--json", "--limit", 1).json
    assert report["wasted_calls"] == 2
    assert report["wasted_tokens"] == 4000
    assert len(report["by_file"]) == 1


def test_waste_names_a_path_that_is_missing(home):
    ran = home.riffd("waste", "nowhere")
    assert ran.code == 2
    assert ran.err == "riffd: 'nowhere' is neither a file nor a known session; `riffd sessions` lists them\n"


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public transcripts are absent")
def test_the_repeats_in_the_public_transcripts_are_those_that_the_docs_give(home):
    report = home.riffd("waste", PUBLIC, "--json").json
    assert report["wasted_calls"] == 0
    assert report["skipped"] == []
    assert report["legitimate"] == {
        "verification_after_modification": 13,
        "context_lost": 6,
        "stale_context_refresh": 3,
    }


def test_the_hook_is_installed_and_removed(home):
    installed = home.riffd("hook", "install", "--json").json
    assert installed["changed"]
    assert installed["settings"] == str(home.client / "settings.json")
    assert "Removed the hook from .claude/settings.json." in home.riffd("hook", "uninstall").out
    assert (home.client / "settings.json").read_text() == "{}\n"


def test_waste_tells_the_agents_apart(home):
    home.write(rereading("a"))
    log = pi.Log()
    log.prompt("Look")
    for call_id in ("t1", "t2"):
        log.response(pi.call(call_id, "read", path="a.txt"))
        log.result(call_id, "x" * 400)
    PI.place(home.path, bytes(log))
    assert "Agent Calls Tokens claude 1 2,000 pi 1 100" in " ".join(home.riffd("waste").out.split())
    for places in ([], [home.path / ".pi", home.projects]):
        assert [
            each["agent"] for each in home.riffd("waste", "--json", "--agent", "pi", *places).json["by_session"]
        ] == ["pi"]
