import re
import socket
import subprocess

import httpx
import psutil

from tests.builder import Transcript, broken_chain, line_of
from tests.home import RIFFD, wait_for
from tests.web.serving import start_dashboard


def listening(process):
    connections = psutil.Process(process.pid).net_connections("inet")
    return [tuple(each.laddr) for each in connections if each.status == psutil.CONN_LISTEN]


def test_the_dashboard_listens_on_loopback_alone_and_ends_cleanly(home):
    process, url = start_dashboard(home)
    port = int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)/\?token=[\w-]{32}", url)[1])

    assert listening(process) == [("127.0.0.1", port)]
    assert httpx.get(url).status_code == 200
    process.terminate()
    assert process.wait(30) == 0


def test_a_busy_port_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ran = home.riffd("dashboard", "--no-open", "--port", port)
    assert ran.code == 2
    assert ran.out == ""
    assert f"port {port} of 127.0.0.1 is already in use" in ran.err


def test_search_and_metrics_ask_the_daemon_which_opens_no_port(home):
    transcript = Transcript(cwd="/home/dev/my app")
    transcript.user("[bold]deploy[/bold] \x1b]0; now")
    path, daemon = home.write(transcript), home.daemon()
    daemon.wait_until(sessions=1)
    for _ in range(2):  # The first append wakes an idle session, and the second is timed.
        with path.open("ab") as file:
            file.write(line_of(transcript.assistant("Done.")))
        wait_for(lambda: daemon.ask("sessions")["sessions"][0]["messages"] == len(transcript.records))

    found, missed = home.riffd("search", "deploying"), home.riffd("search", "done", "--role", "user")
    assert found.out.splitlines()[1:] == [
        r"  prompt, line 1: [bold]deploy[/bold] \x1b]0; now",
        f"  riffd resume {path.stem}",
    ]
    assert "\x1b" not in found.out
    assert found.code == 0
    assert missed.code == 1
    assert missed.out.startswith("No match in 1 session, with --role user.\n")
    assert home.riffd("search", "--all", "done", "--json").json["sessions"][0]["path"] == str(path)

    printed = home.riffd("metrics").out
    assert "riffd_up 1.0\n" in printed
    assert "riffd_errors_total 0.0\n" in printed
    assert re.search(r'riffd_detection_latency_seconds_bucket{le="\+Inf"} [12]\.0', printed)
    assert home.riffd("metrics", "-o", "riffd.prom").out == ""
    assert "riffd_sessions 1.0\n" in (home.path / "riffd.prom").read_text()
    assert "cannot write absent/riffd.prom: No such file" in home.riffd("metrics", "-o", "absent/riffd.prom").err
    assert listening(daemon.process) == []


def test_the_demo_repairs_its_samples_and_touches_nothing_else(home, tmp_path):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in home.path.rglob("*")}

    home.write(broken_chain())
    home.configure('mode = "observe"')
    before = snapshot()

    report = home.riffd("demo", "--json", TMPDIR=tmp_path, RIFFD_WATCH=home.projects).json

    assert {rule for repair in report["repairs"] for rule in repair["rules"]} == {
        "broken-chain",
        "duplicate-result",
        "missing-result",
        "unreadable-line",
    }
    assert min(report[name] for name in ("messages_back", "duplicated_responses", "wasted_tokens")) > 0
    assert sum(session["archive_only"] for session in report["sessions"]) == 1
    assert snapshot() == before
    assert list(tmp_path.iterdir()) == []


def test_the_demo_stays_open_to_browse_and_leaves_nothing_when_stopped(home, tmp_path):
    command = [RIFFD, "demo", "--dashboard", "--no-open", "--port", "0"]
    process = home.spawn(command, {"TMPDIR": tmp_path}, stdout=subprocess.PIPE, text=True)
    url = next(line.strip() for line in process.stdout if line.startswith("http"))
    started = psutil.Process(process.pid).children(recursive=True)

    assert "Fix the rounding error" in httpx.get(url).text
    process.terminate()
    assert process.wait(30) == 0
    assert {child.is_running() for child in started} == {False}
    assert list(tmp_path.iterdir()) == []
