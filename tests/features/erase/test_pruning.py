"""`riffd prune`, the limits that it applies, and what `status` says about them."""

import json
import os
import shutil
from random import Random

import pytest

from tests.acting import about, problems, status
from tests.agents.claude.examples import subagent
from tests.agents.codex.builder import rollouts
from tests.agents.pi import builder as pi
from tests.agents.subjects import SUBJECTS
from tests.builder import broken_chain, turns
from tests.facade import perform
from tests.features.erase.aging import archive_and_delete, continued, dated, session
from tests.features.erase.searching import holders
from tests.home import RIFFD
from tests.resume_kit.codex.client import path_for
from tests.terminal import ENTER, Terminal

pytestmark = pytest.mark.slow

ERASING = {"max_days": 30, "prune_only_copies": True}
ERASING_CONFIG = "[archive]\nmax_days = 30\nprune_only_copies = true\n"


def listed(home):
    return {each["id"] for each in home.riffd("sessions", "--json").json["sessions"]}


def kinds(report):
    return {each["kind"]: each["severity"] for each in report["findings"]}


async def with_deleted(start_service, paths, limits):
    await (await start_service()).catch_up()
    for path in paths:
        path.unlink()
    return await start_service(archive=limits)


def test_a_dry_run_names_the_only_copies_and_the_real_one_leaves_no_trace_of_them(home):
    (long := turns(300)).user("aardvark " + Random(1).randbytes(200_000).hex())
    old, recent = home.write(dated(long, 40)), home.write(session("bobcat", 20))
    archive_and_delete(home, old, recent)
    assert home.riffd("search", "aardvark", "--json").json["total"] == 1
    before = home.riffd("status", "--json").json["disk"]["parts"]
    home.configure(ERASING_CONFIG)

    [version] = home.riffd("prune", "--dry-run", "--json").json["versions"]
    assert (version["session"], version["only_copy"]) == (old.stem, True)
    assert version["bytes"] > 100_000
    assert "the only copy  USER_1" in home.riffd("prune", "--dry-run").out
    assert listed(home) == {old.stem, recent.stem}

    assert "That was the only copy of 1 session." in home.riffd("prune").out
    assert listed(home) == {recent.stem}
    assert holders(home.data, "aardvark") == []
    report = home.riffd("status", "--json").json
    for part in ("archive", "search_index", "database"):
        assert report["disk"]["parts"][part] < before[part] - 50_000, part
    assert kinds(report) == {"only_copies_pruned": "notice"}
    assert "the oldest deleted sessions are erased for good" in home.riffd("status").out
    assert home.riffd("search", "bobcat", "--json").json["total"] == 1
    assert home.riffd("query", "SELECT VALUE session_id FROM session", "--json").json == [recent.stem]
    assert home.riffd("verify").code == 0


def test_without_a_limit_nothing_goes_and_the_settings_are_named(home):
    archive_and_delete(home, path := home.write(session("aardvark", 4000)))
    assert "No limit is set. Set `max_megabytes` or `max_days`" in home.riffd("prune").out
    assert "no limit; deleted sessions are kept" in home.riffd("status").out
    assert listed(home) == {path.stem}


@pytest.mark.parametrize(("answer", "is_erased"), [("n", False), ("y", True)])
def test_a_terminal_is_asked_before_an_only_copy_goes(home, answer, is_erased):
    archive_and_delete(home, home.write(session("aardvark", 40)))
    home.configure(ERASING_CONFIG)
    with Terminal() as terminal:
        process = home.spawn([RIFFD, "prune"], **terminal.streams, stdout=terminal.device)
        terminal.wait_for("the only copy", "Erase these?")
        terminal.type(answer + ENTER)
        assert terminal.wait_for_exit(process) == int(not is_erased)
    assert bool(listed(home)) != is_erased


async def test_the_daemon_logs_each_only_copy_that_it_erases(home, start_service, log):
    path = home.write(session("aardvark", 40))
    await (await with_deleted(start_service, [path], ERASING)).catch_up()
    assert f"WARNING the archive's limits erased the only copy of {path}" in log


async def test_a_session_goes_whole_and_is_as_young_as_its_newest_subagent(home, start_service):
    paths = []
    for word, subagent_age in (("aardvark", 50), ("bobcat", 10)):
        paths.append(main := home.write(session(word, 50)))
        paths.append(home.write(dated(subagent().turn(1), subagent_age), f"{main.stem}/subagents/agent-a1.jsonl"))
        paths.append(home.write(b"output", f"{main.stem}/tool-results/a.txt", age=0))
    await (service := await with_deleted(start_service, paths, ERASING)).catch_up()
    assert {entry.path for entry in service.catalog.entries.values()} == set(map(str, paths[3:]))


async def test_the_size_limit_takes_second_copies_first_and_then_the_least_recent_session(home, start_service):
    paths = [home.write(session(word, age, 50_000)) for word, age in (("new", 1), ("oldest", 9), ("old", 5))]
    rewritten = home.write(data := session("rewritten", 0, 50_000))
    await (await start_service()).catch_up()
    rewritten.write_bytes(b"\n" + data)
    service = await with_deleted(start_service, paths, {"max_megabytes": 0.1, "prune_only_copies": True})
    result = await perform(service, "prune", {})
    assert [(each["path"], each["only_copy"]) for each in result["versions"]] == [
        (str(rewritten), False),
        (str(paths[1]), True),
    ]
    assert result["warnings"] == []


async def test_a_repaired_session_stays_whole_and_its_repair_can_be_undone(home, start_service):
    path = home.write(original := dated(broken_chain(), 90))
    await (service := await with_deleted(start_service, [path], ERASING)).catch_up()
    assert kinds(await status(service)) == {"age_limit_unmet": "notice"}
    await about(service, "restore", path)
    assert (await perform(service, "undo", {"repair_id": next(iter(service.journal.changes))}))["exact"]
    assert path.read_bytes() == original
    assert await problems(service) == []


async def test_the_base_of_a_fork_stays_as_long_as_the_fork(home, start_service):
    files = {name: data for name, data in sorted(rollouts().items()) if name.startswith("recorded/fork/")}
    base, fork = paths = [path_for(home.path, "").with_stem(os.path.basename(name)) for name in files]
    for path, data in zip(paths, files.values(), strict=True):
        path.write_bytes(data)
    limits = {"max_megabytes": 1e-6, "prune_only_copies": True}
    await (service := await with_deleted(start_service, [base], limits)).catch_up()
    assert service.catalog.at(str(base)).versions
    fork.unlink()
    await service.catch_up()
    assert not service.catalog.entries


async def test_a_size_limit_that_cannot_be_met_is_a_warning(home, start_service):
    path = home.write(session("aardvark", 40, 50_000))
    service = await with_deleted(start_service, [path], {"max_megabytes": 0.01})
    [warning] = (await perform(service, "prune", {}))["warnings"]
    assert "above its limit of 0.01 MB" in warning
    assert "`prune_only_copies` is false" in warning
    assert kinds(await status(service)) == {"size_limit_unmet": "warning"}


def as_the_last_release_left_it(home):
    for name in ("format.json", "format.spare.json"):
        stored = {**json.loads((home.data / name).read_text()), "journal": 2}
        (home.data / name).write_text(json.dumps({k: v for k, v in stored.items() if k != "checksum"}))


def test_after_an_upgrade_the_age_limit_erases_more_only_with_consent(home):
    first, second = home.write(session("aardvark", 40)), home.write(session("bobcat", 40))
    archive_and_delete(home, first)
    as_the_last_release_left_it(home)
    home.riffd("sessions")  # This migrates the folder without seeing the daemon's settings.
    home.configure(ERASING_CONFIG)
    home.riffd("run", "--once")
    assert "`riffd prune --yes` agrees" in home.riffd("prune").out
    assert kinds(home.riffd("status", "--json").json) == {"limits_need_consent": "warning"}
    assert len(home.riffd("prune", "--dry-run", "--yes", "--json").json["versions"]) == 1
    assert listed(home) == {first.stem, second.stem}

    home.riffd("prune", "--yes")
    assert listed(home) == {second.stem}
    second.unlink()
    home.riffd("run", "--once")
    assert listed(home) == set()


async def test_an_excluded_session_is_kept(home, start_service):
    await with_deleted(start_service, [home.write(session("aardvark", 40))], {})
    service = await start_service(archive=ERASING, exclude=["/home/dev/app"])
    assert (await perform(service, "prune", {}))["versions"] == []


async def test_recent_turns_that_were_cut_from_an_old_transcript_are_kept(home, start_service):
    old, new = continued()
    path, service = home.write(old + new), await start_service(archive=ERASING)
    await service.catch_up()
    path.write_bytes(old)
    await service.catch_up()
    await about(service, "restore", path, version=1, force=True)
    assert path.read_bytes() == old + new


async def test_the_sessions_of_a_folder_that_is_missing_were_not_deleted(home, start_service):
    home.write(session("aardvark", 40))
    await (service := await start_service(archive=ERASING)).catch_up()
    shutil.rmtree(home.projects)
    await service.catch_up()
    assert service.catalog.sessions()


def test_after_a_restore_from_a_backup_nothing_goes_without_consent(home, tmp_path):
    path = home.write(session("aardvark", 40))
    home.riffd("run", "--once")
    shutil.copytree(shutil.move(home.data, tmp_path / "backup"), home.data)
    path.unlink()
    home.configure(ERASING_CONFIG)
    home.riffd("run", "--once")
    assert listed(home) == {path.stem}
    assert "`riffd restore --all` has not put its sessions back" in home.riffd("status").out
    home.riffd("prune", "--yes")
    assert listed(home) == set()


def test_new_limits_can_be_previewed_before_the_daemon_is_restarted(home):
    archive_and_delete(home, path := home.write(session("aardvark", 40)))
    home.daemon().wait_until(sessions_archive_only=1)
    home.configure(ERASING_CONFIG)
    assert [each["session"] for each in home.riffd("prune", "--dry-run", "--json").json["versions"]] == [path.stem]


async def test_a_move_does_not_exempt_a_session_from_the_limits(home, start_service):
    (project := home.path / "shop").mkdir()
    data = dated(pi.turns(1), 40).replace(b"/home/dev/app", bytes(project))
    SUBJECTS["pi"].place(home.path, data, str(project))
    await (service := await start_service(archive=ERASING)).catch_up()
    new = str(project.rename(home.path / "store"))
    [moved] = (await perform(service, "move", {"old": str(project), "new": new, "cwd": "/"}))["moved"]
    assert service.journal.changes
    os.unlink(moved["to"])
    await service.catch_up()
    assert not service.catalog.entries
    assert await problems(service) == []


@pytest.mark.parametrize("is_emptied", [False, True])
async def test_nothing_offers_or_holds_the_pruned_turns_of_a_cut_transcript(home, start_service, is_emptied):
    kept = bytes(transcript := turns(0 if is_emptied else 1))
    transcript.user("aardvark")
    path = home.write(transcript)
    service = await start_service(archive={"max_megabytes": 1e-6, "prune_only_copies": True})
    await service.catch_up()
    await service.store.flush()
    await service.search.catch_up()
    path.write_bytes(kept)
    await service.backlog.read_everything()
    assert service.catalog.at(str(path)).issues

    assert (await perform(service, "prune", {}))["only_copies"] == 1

    assert await problems(service) == []
    assert holders(home.data, "aardvark") == []
    assert service.catalog.at(str(path)).issues == ()


def test_new_limits_are_not_applied_without_the_exclusions_that_came_with_them(home):
    archive_and_delete(home, path := home.write(session("aardvark", 40)))
    home.daemon().wait_until(sessions_archive_only=1)
    home.configure('exclude = ["/home/dev/app"]\n' + ERASING_CONFIG)
    ran = home.riffd("prune", "--yes")
    assert listed(home) == {path.stem}
    assert "the daemon still runs with the earlier `exclude`" in ran.err
