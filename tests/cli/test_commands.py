import json
import os
import pty
import signal
import subprocess

import pytest

from riffd.base.errors import RiffdError
from riffd.ingest.named_files import places_named
from riffd.storage.load_settings import load_settings
from tests.builder import broken_chain, killed_in_a_call, turns
from tests.home import FIXTURES, RIFFD
from tests.judging import loaded, records_in, rules_in, texts_in
from tests.rule_fixtures import fixture_of


def test_scan_reports_issues_and_needs_no_data_folder(home):
    path = home.write(broken_chain())
    assert home.riffd("scan", home.write(turns())).code == 0
    home.write(b'{"not":"a transcript"}\n')
    scanned = home.riffd("scan", "--json")
    (issue,) = scanned.json["issues"]
    assert scanned.code == 1
    assert scanned.json["files"] == 2
    assert len(scanned.json["skipped"]) == 1
    expected = {"path": str(path), "line": 11, "rule": "broken-chain", "severity": "loses_history", "fix": "safe"}
    assert issue.items() > expected.items()
    assert not home.data.exists()


def test_scan_and_waste_take_a_session_id_and_make_no_data_folder(home):
    path = home.write(broken_chain())
    home.write(broken_chain())
    assert [issue["path"] for issue in home.riffd("scan", "--json", path.stem[:8]).json["issues"]] == [str(path)]
    assert home.riffd("waste", "--json", path.stem).json["files"] == 1
    assert not home.data.exists()


async def test_an_id_is_more_than_the_folder_of_that_name_and_one_only_in_the_archive_is_said_to_be(
    home, start_service, monkeypatch
):
    path = home.write(turns())
    path.with_suffix("").mkdir()
    monkeypatch.chdir(home.project)
    assert places_named([path.stem], load_settings()) == [path.name, path.stem]
    monkeypatch.chdir(home.path)
    await (await start_service()).backlog.read_everything()
    path.unlink()
    with pytest.raises(RiffdError, match=f"`riffd restore {path.stem}`"):
        places_named([path.stem], load_settings())


def test_a_stuck_session_is_explained_fixed_listed_and_undone(home):
    path = home.write(broken_chain())
    explained = home.riffd("explain", path.stem[:8]).out
    assert all(
        words in explained
        for words in ("load 5 of 15 messages", "line 11", "brings back 10 messages", f"Run: riffd resume {path.stem}\n")
    )
    preview = home.riffd("fix", "--dry-run", path)
    assert preview.code == 1
    assert path.read_bytes() == bytes(broken_chain())
    assert '@@ -11,1 +11,1 @@\n-{"parentUuid":"00000000-' in preview.out
    done = home.riffd("fix", "--json", path.stem[:8], RIFFD_QUIET_SECONDS=2)
    (repair,) = done.json["repairs"]
    assert done.code == 0
    assert repair["rules"] == ["broken-chain"]
    assert repair["messages_back"] == 10
    assert path.read_bytes() == bytes(turns())
    assert f'+{{"parentUuid":"{turns().records[9]["uuid"]}' in home.riffd("repairs", repair["id"][:6]).out
    assert home.riffd("undo", repair["id"]).code == 0
    assert path.read_bytes() == bytes(broken_chain())
    assert home.riffd("undo", repair["id"]).code == 1
    assert [each["kind"] for each in home.riffd("repairs", "--json").json["repairs"]] == ["undo", "repair"]


def test_fix_waits_out_a_recent_write_and_leaves_an_unsafe_fix_unless_asked(home):
    path = home.write(fixture_of("claude", "bad-thinking"), age=0)
    plain = home.riffd("fix", "--json", path)
    assert plain.code == 1
    assert plain.json["repairs"] == []
    assert "--unsafe" in plain.json["skipped"][0]["reason"]
    os.utime(path)
    assert home.riffd("fix", "--unsafe", path, RIFFD_QUIET_SECONDS=1.5).code == 0


def test_a_copy_of_a_live_session_is_a_new_whole_session(home):
    path = home.write(broken_chain())
    home.register_client(path)
    (copy,) = home.riffd("fix", "--copy", "--json", path).json["copies"]
    data = (home.project / f"{copy['session']}.jsonl").read_bytes()
    assert path.read_bytes() == bytes(broken_chain())
    assert data == bytes(turns()).replace(turns().records[0]["sessionId"].encode(), copy["session"].encode())


def test_explain_offers_a_copy_of_each_branch_of_two_clients(home):
    path = home.write((FIXTURES / "recorded/2.1.328/damaged_two_clients.jsonl").read_bytes())
    assert "--copy --branch 2" in home.riffd("explain", path).out
    (copy,) = home.riffd("fix", "--copy", "--branch", 2, "--json", path).json["copies"]
    data = (home.project / f"{copy['session']}.jsonl").read_bytes()
    assert rules_in(data) == []
    assert texts_in(loaded(data))[-1] == "DONE_3"
    assert {record["sessionId"] for record in records_in(data)} == {copy["session"]}


def test_a_lost_file_is_listed_exported_and_restored(home):
    path = home.write(turns())
    assert home.riffd("run", "--once").out == "1 session, 0 repairs, 0 open issues.\n"
    path.unlink()
    assert "archive only" in home.riffd("sessions").out
    assert home.riffd("export", path.stem).out.encode() == bytes(turns())
    assert f"claude --resume {path.stem}" in home.riffd("restore", path.stem).out
    assert path.read_bytes() == bytes(turns())
    assert home.riffd("verify").code == 0
    next(home.data.glob("archive/*/1.zst")).write_bytes(b"")
    assert home.riffd("verify").code == 1


@pytest.mark.parametrize(
    ("arguments", "variables", "named"),
    [
        (["scan", "nowhere.jsonl"], {}, "nowhere.jsonl"),
        (["scan", "ab"], {}, "abd.jsonl"),
        (["scan", "pipe"], {}, "not a regular file"),
        (["scan", "pretty.jsonl"], {}, "pretty-printed"),
        (["fix", "pretty.jsonl"], {}, "pretty-printed"),
        (["fix", "ab"], {}, "abd.jsonl"),
        (["undo", "r123"], {}, "r123"),
        (["export", "--from-database", "\udcff"], {}, "not UTF-8"),
        (["fix", "--copy", "--force", "abc"], {}, "--force"),
        (["service", "install"], {"RIFFD_DATABASE__PASSWORD": "x"}, "RIFFD_DATABASE__PASSWORD"),
        (["rules", "nope"], {}, "nope"),
        (["run", "--watch", "pretty.jsonl"], {}, "not a folder"),
        (["run"], {"RIFFD_MODE": "fast"}, "RIFFD_MODE"),
        (["status"], {"XDG_DATA_HOME": "/dev/null"}, "/dev/null"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_message_that_names_the_cause(home, arguments, variables, named):
    os.mkfifo(home.path / "pipe")
    (home.path / "pretty.jsonl").write_text(json.dumps(turns().records[0], indent=2))
    for name in ("abc.jsonl", "abd.jsonl"):
        home.write(turns(), name)
    ran = home.riffd(*arguments, **variables)
    assert ran.code == 2, ran.err
    assert named in ran.err, ran.err


@pytest.mark.parametrize("command", ["redact --yes", "sync join", "query -"])
def test_stdin_that_is_not_utf8_is_refused_and_not_repeated(home, command):
    ran = home.riffd(*command.split(), stdin="hunter2-hunter2".encode("utf-16"))
    assert ran.code == 2
    assert ran.err == "riffd: what came on stdin is not UTF-8 (UTF-16 or a Windows code page?); give it as UTF-8\n"


def on_a_terminal(home, *arguments, **variables):
    ours, theirs = pty.openpty()
    process = home.spawn([RIFFD, *arguments], {"TERM": "xterm", **variables}, stdout=theirs, stderr=subprocess.DEVNULL)
    process.wait()
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    return shown


def test_text_from_a_transcript_stays_text_and_colour_is_only_for_a_terminal(home):
    transcript = killed_in_a_call()
    transcript.records[0]["message"]["content"] = "[bold red]x[/] \x1b]0;title\x07"
    path = home.write(transcript, "[red]\x1b[2J.jsonl")
    shown = on_a_terminal(home, "explain", path)
    assert "[bold red]x[/] \\x1b]0;title\\x07" in shown
    assert "\x1b[2J" not in shown
    assert "\x1b[36m" in shown
    assert "\x1b[36m" not in on_a_terminal(home, "scan", NO_COLOR="1")
    assert "\x1b" not in home.riffd("scan").out


@pytest.mark.parametrize("arguments", [["rules"], ["rules", "--json"], ["--help"]], ids=" ".join)
def test_a_closed_pipe_is_quiet(home, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = home.spawn([RIFFD, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert process.communicate()[1] == b""
    assert process.returncode == 141


def test_fix_takes_a_session_id_that_also_names_a_folder(home):
    path = home.write(broken_chain(), "../../../abc.jsonl")
    (home.path / "abc").mkdir()
    assert home.riffd("fix", "abc").code == 0
    assert path.read_bytes() == bytes(turns())


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_fix_does_not_call_a_running_call_damage(home, options):
    home.register_client(path := home.write(killed_in_a_call()))
    ran = home.riffd("fix", "--json", *options, path)
    assert ran.code == 1
    assert ran.json["repairs"] == []
    assert ran.json["remaining"] == []
    assert ran.json["skipped"][0]["live"]


def test_run_once_repairs_without_its_database_and_says_that_it_is_behind(home):
    path = home.write(broken_chain())
    home.data.mkdir(parents=True)
    (home.data / "store").write_text("not a folder")
    ran = home.riffd("run", "--once", "--json")
    assert ran.code == 2
    assert ran.json["repairs"] == 1
    assert path.read_bytes() == bytes(turns())


def test_an_interrupted_catch_up_is_no_success(home):
    home.write(killed_in_a_call(), age=0)
    home.write(broken_chain())
    process = home.spawn(
        [RIFFD, "run", "--once"], {"RIFFD_QUIET_SECONDS": 25, "RIFFD_MDOE": "x"}, stderr=subprocess.PIPE
    )
    assert b"RIFFD_MDOE is no setting" in process.stderr.readline()
    next(line for line in process.stderr if b"repaired" in line)
    process.send_signal(signal.SIGINT)
    assert b"before it had caught up" in process.communicate()[1]
    assert process.returncode == 130


def test_an_emptied_session_is_pointed_to_restore_and_a_stale_list_says_so(home):
    path = home.write(turns())
    home.riffd("run", "--once")
    path.write_bytes(b"")
    assert "run --once" in home.riffd("sessions").err
    assert "riffd restore --force" in home.riffd("fix", path).out
    assert "riffd restore --version 1 --force" in home.riffd("explain", path).out
    assert home.riffd("sessions").err == ""


@pytest.mark.parametrize(
    ("typed", "offered"), [("explain ab", "abc"), ("rules orp", "orphan-result"), ("sta", "status")]
)
def test_the_shell_completes(home, typed, offered):
    home.write(turns(), "abc.jsonl")
    variables = {"_RIFFD_COMPLETE": "bash_complete", "COMP_WORDS": f"riffd {typed}", "COMP_CWORD": len(typed.split())}
    assert home.riffd(**variables).out == f"plain,{offered}\n"
