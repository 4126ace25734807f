"""Runs a command once for each step at which `dying.py` can kill it."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path


def killed_at_each_step(home, *arguments):
    """Yields the number of steps after each run, the last of which was not killed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    dying = home.spawn([sys.executable, str(Path(__file__).with_name("dying.py"))], **pipes)
    for steps in count():
        print(json.dumps([steps, *map(str, arguments)]), file=dying.stdin, flush=True)
        code = int(dying.stdout.readline())
        assert code in (0, -9)
        yield steps
        if code == 0:
            return
