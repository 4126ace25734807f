"""`riffd convert` and `riffd resume --in` as a user runs them, together with the other features."""

import os
from pathlib import Path

import pytest

from riffd.editing import incoming
from riffd.storage.journal import Journal
from tests import builder
from tests.acting import about
from tests.agents import refused
from tests.agents.codex.homes import CodexHome
from tests.agents.subjects import SUBJECTS
from tests.facade import perform
from tests.features.convert.sessions import markers, repetitive
from tests.features.convert.test_conversion import REFUSAL

pytestmark = pytest.mark.slow

SECRET = "fake-secret-0123456789-abcdefghij"


def place(home, session, agent="claude"):
    (project := home.path / "app").mkdir(exist_ok=True)
    data = refused.data_of(session).replace(b"/home/dev/app", bytes(project))
    return SUBJECTS[agent].place(home.path, data, str(project))


def install(home, *programs):
    """Returns a PATH with stand-in clients, which print their folder and their arguments."""
    (folder := home.path / "bin").mkdir(exist_ok=True)
    for name in programs:
        (folder / name).write_text(f'#!/bin/sh\necho "$PWD" {name} "$@"\n')
        (folder / name).chmod(0o755)
    return folder


def listed(home):
    return {each["id"]: each for each in home.riffd("sessions", "--json").json["sessions"]}


@pytest.mark.parametrize("target", SUBJECTS)
def test_a_deleted_session_converts_and_an_unused_copy_is_undone(home, target):
    path = place(home, builder.turns(2))
    home.riffd("run", "--once")
    path.unlink()
    result = home.riffd("convert", path.stem[:8], "--to", target.upper(), "--json").json
    assert (result["agent"], result["from"], result["omitted"]) == (target, str(path), [])
    assert not path.exists()
    source, copy = (listed(home)[each] for each in (path.stem, result["session"]))
    assert [copy[key] for key in ("title", "project", "health")] == [source["title"], source["project"], "healthy"]
    rows = home.riffd("query", "SELECT VALUE converted_from.session_id FROM session WHERE converted_from", "--json")
    assert path.stem in rows.out

    assert result["id"] in home.riffd("repairs").out
    assert home.riffd("undo", result["id"], "--json").json["removed"] == [result["path"]]
    assert home.riffd("repairs", "--json").json["conversions"] == []
    assert not os.path.exists(result["path"])
    assert list(listed(home)) == [path.stem]
    assert "no longer" in home.riffd("undo", result["id"]).err


def test_a_copy_that_was_continued_is_not_undone(home):
    result = home.riffd("convert", place(home, builder.turns(1)), "--json").json
    (more := builder.Transcript()).user("USER_9", uuid="00000000-0000-4000-8000-000000000099")
    with open(result["path"], "ab") as file:
        file.write(bytes(more))
    ran = home.riffd("undo", result["id"])
    assert (ran.code, "has been continued" in ran.err, os.path.exists(result["path"])) == (1, True, True)


@pytest.mark.parametrize("branch_off", [CodexHome.fork, CodexHome.revert])
def test_a_copy_that_was_continued_in_another_file_is_not_undone(home, branch_off):
    result = home.riffd("convert", place(home, builder.turns(3)), "--to", "codex", "--json").json
    later = branch_off(CodexHome(home.path, home.path / "app"), copy := Path(result["path"]))
    ran = home.riffd("undo", result["id"])
    assert (ran.code, copy.exists(), later.exists()) == (1, True, True)
    assert "has been continued" in ran.err


def test_a_dry_run_writes_nothing_and_each_real_one_a_new_copy(home):
    path = place(home, builder.turns(1))
    assert "Would convert" in home.riffd("convert", path, "--to", "gemini", "--dry-run").out
    assert not (home.path / ".gemini").exists()
    first = home.riffd("convert", path, "--json").json
    place(home, builder.turns(2))
    second = home.riffd("convert", path, "--json").json
    assert markers(Path(first["path"]).read_text()) < markers(Path(second["path"]).read_text())


def test_a_forgotten_or_excluded_session_is_not_copied(home):
    path = place(home, builder.turns(1))
    home.riffd("run", "--once")
    home.configure(f'exclude = ["{home.path / "app"}"]')
    assert "excluded" in home.riffd("convert", path).err
    home.configure("")
    assert home.riffd("forget", path, "--yes").code == 0
    assert "forgotten" in home.riffd("convert", path, "--to", "pi").err
    assert not (home.path / ".pi").exists()


def test_a_secret_whose_redaction_is_waiting_is_neither_copied_nor_shown(home):
    home.register_client(path := place(home, refused.with_call("claude", SECRET)))
    home.riffd("run", "--once")
    assert "Waits" in home.riffd("redact", "--yes", stdin=SECRET.encode()).out
    assert "is not finished" in home.riffd("convert", path, "--to", "pi").err
    shown = home.riffd("search", "fake").out
    assert "[REDACTED]" in shown
    assert SECRET not in shown


def test_a_redaction_reaches_the_copy_which_can_still_be_undone(home):
    result = home.riffd("convert", place(home, refused.with_call("claude", SECRET)), "--to", "codex", "--json").json
    assert SECRET in Path(result["path"]).read_text()
    assert home.riffd("redact", "--yes", stdin=SECRET.encode()).code == 0
    assert SECRET not in Path(result["path"]).read_text()
    assert home.riffd("undo", result["id"]).code == 0


def test_a_redaction_leaves_no_start_of_a_long_secret_in_a_copys_title_or_labels(home):
    """Every agent's copy has a title, and Gemini CLI's also labels each call."""
    secret = f"{SECRET}-{'Zy9' * 60}"
    (session := builder.Transcript()).user(f"Use the key {secret}")
    session.assistant(builder.call("t1", "Bash", command=f"login {secret}"))
    session.user(builder.result("t1"))
    copy = home.riffd("convert", place(home, session), "--to", "gemini", "--json").json["path"]
    assert home.riffd("redact", "--yes", stdin=secret.encode()).code == 0
    assert SECRET not in Path(copy).read_text()
    assert SECRET not in home.riffd("sessions", "--json").out


def test_a_session_whose_project_holds_a_nul_is_copied_into_the_current_folder(home):
    path = home.write(builder.Transcript(cwd="/work/a\0b").turn(1))
    ran = home.riffd("convert", path, "--to", "pi", "--json")
    assert ran.code == 0
    assert "\0" not in ran.json["project"]


def test_a_copy_follows_its_project_and_is_undone_there(home):
    result = home.riffd("convert", place(home, builder.turns(1)), "--to", "pi", "--json").json
    (home.path / "app").rename(home.path / "new")
    assert home.riffd("move", home.path / "app", home.path / "new").code == 0
    [removed] = home.riffd("undo", result["id"], "--json").json["removed"]
    assert (removed != result["path"], list(home.path.glob(".pi/**/*.jsonl"))) == (True, [])


@pytest.mark.parametrize("target", SUBJECTS)
def test_resume_in_starts_the_target_on_a_copy_of_a_live_session(home, target):
    home.register_client(path := place(home, builder.turns(1)))
    assert "not on PATH" in home.riffd("resume", path.stem, "--in", target, PATH=install(home)).err
    ran = home.riffd("resume", path.stem, "--in", target, "--", "--flag", PATH=install(home, target))
    assert ran.out.startswith(f"{home.path / 'app'} {target} ")
    assert ran.out.endswith(" --flag\n")
    assert path.stem not in ran.out


def test_resume_offers_a_copy_ahead_of_the_last_accepted_turn(home):
    (session := builder.turns(1)).user("USER_2")
    refused.refuse("claude", session, REFUSAL)
    said = home.riffd("resume", place(home, session).stem, PATH=install(home, "claude")).err
    assert said.index("--in") < said.index("--last-accepted")


@pytest.mark.parametrize("agent", SUBJECTS)
def test_after_a_usage_limit_the_other_installed_agents_are_named(home, agent):
    refused.refuse(agent, session := refused.with_call(agent), "You've hit your usage limit.")
    other = next(name for name in SUBJECTS if name != agent)
    path, programs = place(home, session, agent), install(home, agent, other)
    for said in home.riffd("explain", path, PATH=programs).out, home.riffd("resume", path, PATH=programs).err:
        assert [name for name in SUBJECTS if f"--in {name}" in " ".join(said.split())] == [other]


async def test_the_pages_of_a_source_and_its_copy_link_to_each_other(home, start_service):
    path = place(home, builder.turns(1))
    await (service := await start_service()).catch_up()
    copy = (await about(service, "convert", path, to="codex"))["session"]
    pages = [await perform(service, "session_page", {"session": each}) for each in (path.stem, copy)]
    assert ([each["id"] for each in pages[0]["converted_to"]], pages[1]["converted_from"]["id"]) == ([copy], path.stem)


@pytest.mark.parametrize("target", SUBJECTS)
async def test_the_opening_note_is_not_shown_as_the_users_prompt(home, start_service, target):
    copy = await about(service := await start_service(), "convert", place(home, builder.turns(1)), to=target)
    assert [turn[1] for turn in await perform(service, "last_turns", {"path": copy["path"]})] == ["USER_1", "DONE_1"]


def test_forget_names_the_copy_that_still_holds_the_text(home):
    path = place(home, builder.turns(1))
    home.riffd("run", "--once")
    copy = home.riffd("convert", path, "--to", "gemini", "--json").json["path"]
    assert home.riffd("forget", path, "--json").json["conversions"] == [copy]


def test_a_copy_for_another_provider_warns_of_its_secrets(home):
    path = place(home.scan_for_secrets(), refused.with_call("claude", "API_KEY=" + "q7Lp2Vx9RtZ4" + "mWc8HbN3kJd5"))
    [warning] = home.riffd("convert", path, "--to", "codex", "--json").json["notes"]
    assert "1 secret, which Codex would send" in warning
    assert home.riffd("convert", path, "--json").json["notes"] == []
    home.riffd("run", "--once")
    assert "The source holds 1 secret" in home.riffd("convert", path, "--to", "codex", "--dry-run").out
    home.configure(f'watch = ["{home.projects}"]')
    assert "The source holds 1 secret" in home.riffd("convert", path, "--to", "pi").out


async def test_a_conversion_is_journalled_before_its_copy_is_written(home, start_service, monkeypatch):
    service, create, journalled = await start_service(), incoming.create, []

    def look_and_create(*arguments):
        journalled.extend(Journal(service.journal.path).conversions.values())
        create(*arguments)

    monkeypatch.setattr(incoming, "create", look_and_create)
    converted = await about(service, "convert", place(home, builder.turns(1)))
    assert [each.id for each in journalled] == [converted["id"]]


@pytest.mark.parametrize("target", SUBJECTS)
def test_waste_and_duplicates_count_only_in_the_source(home, target):
    def counts():
        home.riffd("run", "--once")
        waste, duplicates = (home.riffd(name, "--json").json for name in ("waste", "duplicates"))
        return waste["wasted_calls"], waste["by_agent"], duplicates

    path = place(home, repetitive())
    before = counts()
    assert (before[0], before[2]["duplicated"]) == (1, 1)
    copy = home.riffd("convert", path, "--to", target, "--json").json["path"]
    assert counts() == before
    assert home.riffd("waste", copy, "--json").json["wasted_calls"] == 0


def test_what_the_target_repeats_after_a_conversion_counts(home):
    copy = home.riffd("convert", place(home, builder.turns(1)), "--json").json["path"]
    with open(copy, "ab") as file:
        file.write(bytes(repetitive()))
    assert home.riffd("waste", copy, "--json").json["wasted_calls"] == 1
    assert home.riffd("duplicates", copy, "--json").json["duplicated"] == 1
