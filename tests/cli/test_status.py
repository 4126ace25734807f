"""What `status` leads with, and when it says that the daemon is out of date."""

import json
import shutil

import pytest
from click.testing import CliRunner

from riffd import __version__
from riffd.api import output
from riffd.base.build import BUILD, checksum_of_source
from riffd.cli.status import status as command
from tests.acting import status
from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, killed_in_a_call, turns
from tests.compatibility.corrections import released
from tests.home import ROOT
from tests.rule_fixtures import fixture_of

RUNNING = {"running": True, "pid": 7, "uptime_seconds": 60.0}


@pytest.fixture
def shown(monkeypatch):
    """What the command prints for an answer."""

    def show(answer, *arguments):
        monkeypatch.setattr(output, "ask", lambda _: json.loads(json.dumps(answer)))
        return CliRunner().invoke(command, arguments, catch_exceptions=False).output

    return show


def lead(text):
    """The lines before the first blank one, by their labels."""
    return {line[:13].strip(): line[13:] for line in text.partition("\n\n")[0].splitlines()[1:]}


def titled(transcript, title):
    return bytes(transcript).replace(b"USER_1", title.encode())


async def test_without_a_daemon_a_repair_that_is_due_needs_the_user(home, start_service, shown):
    path, service = home.write(broken_chain()), await start_service()
    await service.scheduler.follow_now(str(path))
    assert lead(shown(await status(service)))["Needs you"] == "A start of riffd, to repair 1 session."


async def test_it_leads_with_what_is_safe_what_was_repaired_and_what_needs_the_user(home, start_service, shown):
    home.write(titled(broken_chain(), "Round the totals"))
    stuck = home.write(titled(fixture_of("claude", "bad-thinking"), "Port the parser"))
    minor = home.write(killed_in_a_call())
    service = await start_service()
    assert lead(shown(await status(service)))["Safe"].startswith("Not yet")
    await service.catch_up()
    text = shown(await status(service) | RUNNING)
    assert lead(text) == {
        "Safe": "Yes: 3 sessions checked and archived.",
        "Repaired": "1 repair brought back 10 messages. `riffd repairs` has the details.",
        "Needs you": "1 damaged session.",
    }
    assert f"{stuck.stem[:8]}  Port the parser" in text
    assert f"`riffd explain {stuck.stem}`" in text
    assert "Round the totals  broken-chain" in text
    assert minor.stem[:8] not in text
    assert "1 transcript with minor issues" in text


@pytest.mark.parametrize(("mode", "fate"), [("auto", "will_be_repaired"), ("observe", "needs_you")])
async def test_a_repair_that_only_waits_for_its_client_does_not_need_the_user(home, start_service, mode, fate):
    home.register_client(home.write(broken_chain()))
    service = await start_service(mode=mode)
    await service.catch_up()
    assert [each["fate"] for each in (await status(service))["waiting"]] == [fate]


async def test_what_needs_the_user_is_not_crowded_out(home, start_service):
    stuck, main = home.write(broken_chain(), age=9 * 86400), home.write(turns())
    for number in range(20):
        home.write(subagent().turn(1).turn(2, parent="missing"), f"{main.stem}/subagents/agent-a{number}.jsonl")
    service = await start_service(mode="observe")
    await service.backlog.read_everything()
    answer = await status(service)
    assert answer["sessions_by_fate"] == {"needs_you": 1, "will_be_repaired": 0, "left_alone": 20}
    assert answer["waiting"][-1]["path"] == str(stuck)


async def test_nothing_is_called_safe_beside_an_error_or_unhealed_damage(home, start_service, shown):
    home.write(turns())
    service = await start_service()
    await service.catch_up()
    service.problems.report("a file", "skipped")
    assert lead(shown(await status(service)))["Safe"].startswith("In doubt")
    service.problems.clear("a file")
    service.data.damage.note("archive", "a version is lost", healed=False)
    assert lead(text := shown(await status(service)))["Safe"].startswith("In doubt")
    assert "riffd verify" in text


async def test_the_sizes_are_those_on_the_disk(home, start_service):
    home.write(turns())
    service = await start_service()
    await service.catch_up()
    await service.store.flush()
    await service.search.catch_up()
    await service.database.close()
    sizes = {
        name: sum(f.stat().st_size for f in (home.data / name).rglob("*") if f.is_file())
        for name in ("store", "search")
    }
    service.pose_as_daemon()  # Which does not open the store to ask it.
    answer = await status(service)
    assert answer["database"]["bytes"] == sizes["store"] > 0
    assert answer["search_index"]["bytes"] == sizes["search"] > 0


async def test_a_first_sync_shows_its_stage_and_an_estimate(home, start_service, shown):
    home.write(turns().turn("x" * 1_000_000))
    service = await start_service()
    service.pose_as_daemon()
    await service.scheduler.sweep()
    answer = await status(service)
    assert answer["stage"]["name"] == "checking"
    assert lead(shown(answer))["Safe"] == "Not yet: 0 sessions archived, and 1 file to go."
    answer["stage"] = {"name": "tables", "done_bytes": 1e6, "total_bytes": 4e6, "files_left": 3, "seconds_left": 42.0}
    assert lead(shown(answer))["Working"].endswith("tables: 25% of 4.0 MB, about 42 s left.")


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ('mode = "observe"\n[reads]\nblock = true', "the earlier mode, reads.block:"),
        ('[database]\npassword = "hunter2"', "the earlier database.password:"),
        ('mode = "fast"', "would not start again: bad setting mode"),
        ('# A comment\nmode = "auto"', None),
        ("sweep_seconds = 9", None),  # A flag decides it.
    ],
)
async def test_the_daemon_names_the_settings_that_have_changed_under_it(home, start_service, shown, config, said):
    service = await start_service(sweep_seconds=5)
    service.pose_as_daemon()
    home.configure(config)
    text = shown(answer := await status(service))
    assert [each["what"] for each in answer["outdated"]] == ["settings"] * bool(said)
    assert (said or "Needs you  Nothing.") in text
    assert "hunter2" not in text


def test_the_first_release_is_out_of_date_whatever_its_version_number(home, shown, monkeypatch):
    answer = released("without_a_daemon")["riffd status --json"]["json"] | RUNNING | {"version": __version__}
    assert [each["what"] for each in json.loads(shown(answer, "--json"))["outdated"]] == ["version"]
    assert "another build" in shown(answer)
    assert "Restart the daemon" in " ".join(shown(answer).split())
    assert "`riffd service install --start`" in " ".join(shown(answer).split())


def test_a_build_is_its_source_wherever_that_lies(home):
    copy = shutil.copytree(ROOT / "daemon/riffd", home.path / "riffd", ignore=shutil.ignore_patterns("__pycache__"))
    assert checksum_of_source(str(copy)) == BUILD
    (copy / "agents/claude/rules/new.py").write_text("RULE = None")
    assert checksum_of_source(str(copy)) != BUILD
