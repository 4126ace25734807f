import fcntl
import os
import pty
import subprocess
import termios

import pytest

from tests.builder import SESSION
from tests.features.erase.searching import KEY, covered, holders, leaky
from tests.home import RIFFD, Ran, wait_for


def test_without_a_terminal_it_takes_yes_and_never_repeats_the_secret(home):
    path = home.write(leaky())
    as_argument = home.riffd("redact", f"--{KEY}", KEY)
    assert as_argument.code == 2
    assert "on stdin" in as_argument.err
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = home.spawn([RIFFD, "redact"], start_new_session=True, text=True, **pipes)
    printed = process.communicate(KEY, 120)
    unasked = Ran(process.returncode, *printed)
    assert unasked.code == 2
    assert "--yes" in unasked.err
    assert "3 occurrences" in unasked.out
    assert path.read_bytes() == bytes(leaky())
    done = home.riffd("redact", "--yes", stdin=f"{KEY}\r\n".encode("utf-8-sig"))
    assert done.code == 0
    assert "Revoke it in any case" in done.out
    assert path.read_bytes() == covered(leaky())
    assert KEY not in "".join(ran.out + ran.err for ran in (as_argument, unasked, done))


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 1)])
def test_at_a_terminal_it_hides_the_secret_and_asks(home, answer, code):
    path, screen = home.write(leaky()), b""
    ours, theirs = pty.openpty()
    process = home.spawn(
        [RIFFD, "redact"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    for question, typed in ((b"not shown): ", KEY), (b"[y/N]", answer), (None, "")):
        while question and question not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, f"{typed}\n".encode())
    assert process.wait(120) == code
    os.close(ours)
    assert path.stem[:8].encode() in screen
    assert KEY.encode() not in screen
    assert (KEY in path.read_text()) == bool(code)


def test_the_daemon_finishes_a_live_session_when_its_client_exits(home):
    path = home.write(leaky(), f"{SESSION}.jsonl")
    client, daemon = home.register_client(path), home.daemon()
    daemon.wait_until()
    ran = home.riffd("redact", "--yes", "--json", stdin=KEY.encode())
    assert ran.code == 1
    assert str(client.pid) in ran.json["sessions"][0]["waiting"]
    client.kill()
    client.wait()
    wait_for(lambda: not list(home.data.glob("redaction-*")), 90)
    assert daemon.ask("verify")["problems"] == []
    assert daemon.stop() == 0
    assert holders(home.path) == []
