import json

from tests.features.duplicates.sessions import by_a_retry, sample
from tests.features.duplicates.test_detector import burst
from tests.home import wait_for
from tests.transcript.passages.texts import prose


def test_a_daemon_alerts_once_clears_once_and_logs_a_fix(home):
    notes = home.path / "notes"
    home.configure(f"notify_command = {json.dumps(['tee', '-a', str(notes)])}")
    home.project.mkdir(parents=True)
    daemon = home.daemon()
    path = home.write(burst(3, 2))
    wait_for(lambda: "rate is above" in daemon.log)
    home.write(burst(2, 0))
    wait_for(lambda: daemon.log.count("WARNING duplicate ") == 5)
    assert [warning["event"] for warning in daemon.status()["warnings"]] == ["duplicate_rate"]
    for _ in range(2):
        home.write(burst(0, 30))
    wait_for(lambda: notes.exists() and "cleared" in notes.read_text())
    events = [json.loads(line)["event"] for line in notes.read_text().splitlines()]
    assert events == ["duplicate_rate", "duplicate_rate_cleared"]
    assert daemon.status()["warnings"] == []

    assert home.riffd("fix", "--unsafe", "--duplicates", path).code == 0
    report = home.riffd("duplicates", "--json").json
    assert report["findings"] == 5
    assert report["resolved"] == 3
    assert daemon.log.count("WARNING duplicate ") == 5
    assert daemon.log.count("resolved duplicate ") == 3


def test_the_report_shows_previews_as_text_and_names_a_file_that_it_skips(home):
    transcript = sample(by_a_retry).transcript
    transcript.assistant(f"\x1b[2J[red]{prose(7)}" * 2)
    ran = home.riffd("duplicates", home.write(transcript), home.write(b"not a transcript\n", "notes.jsonl"))
    assert ran.out.startswith("2 of 3 responses duplicated (66.7%); 2 findings.")
    assert r"\x1b[2J[red]" in ran.out
    assert "runner: A second response" in ran.out
    assert ran.code == 2
    assert "notes.jsonl was skipped: it holds no messages" in ran.err
