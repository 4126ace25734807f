"""Runs `riffd` in a fork of a process that has imported it already, since imports are most of a command's time.

A fork cannot show a missing import, so tests/compatibility starts every command afresh. TEST_FULL_SIZE does so always.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_idle = []


def run(arguments, stdin, environment, folder, seconds):
    """The exit code, stdout and stderr."""
    try:
        parent = _idle.pop()
    except IndexError:
        parent = _start()
    with tempfile.TemporaryDirectory() as streams:
        Path(streams, "0").write_bytes(stdin)
        print(json.dumps([arguments, environment, str(folder), streams, seconds]), file=parent.stdin, flush=True)
        code = int(parent.stdout.readline())
        _idle.append(parent)
        return code, Path(streams, "1").read_bytes(), Path(streams, "2").read_bytes()


def _start():
    environment = {"HOME": os.devnull, "LANG": "C.UTF-8"}
    pipe = subprocess.PIPE
    parent = subprocess.Popen([sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, env=environment, text=True)
    atexit.register(parent.communicate)
    return parent


def _import_what_commands_use():
    from riffd.daemon.dispatch import request_types

    for kind in request_types().values():
        pkgutil.resolve_name(kind.handler)
    for name in ("cli.main", "daemon.standalone", "daemon.lifecycle", "daemon.readonly"):
        importlib.import_module(f"riffd.{name}")
    for name in ("anyio._backends._asyncio", "rich.console", "rich.progress", "rich.table"):
        importlib.import_module(name)
    gc.freeze()


def _become(arguments, environment, folder, streams, seconds):
    from riffd.__main__ import main

    for number in (0, 1, 2):
        with open(f"{streams}/{number}", "wb" if number else "rb") as stream:
            os.dup2(stream.fileno(), number)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    signal.alarm(seconds)
    sys.argv = ["riffd", *arguments]
    sys.exit(main())


if __name__ == "__main__":
    _import_what_commands_use()
    while request := sys.stdin.buffer.readline():
        if not (pid := os.fork()):
            _become(*json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
