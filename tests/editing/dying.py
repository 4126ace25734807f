"""Runs `riffd` again and again, killing it before the Nth write of a repair, a move or a start.

Each line of stdin is a JSON list of N and the arguments, and is answered with the exit code.
"""

import json
import os
import signal
import sys
from contextlib import contextmanager

from riffd.__main__ import main
from riffd.cli import main as cli
from riffd.editing.editor import Editor
from riffd.features.relocate.mover import Mover


def die_after(steps):
    left = iter(range(steps))

    def fatal(function):
        def step(*arguments, **options):
            if next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return step

    @contextmanager
    def mortal():
        originals = {name: getattr(os, name) for name in ("write", "link", "replace", "unlink", "utime")}
        vars(os).update({name: fatal(function) for name, function in originals.items()})
        try:
            yield
        finally:
            vars(os).update(originals)

    async def move(*arguments, **options):
        with mortal():
            return await real_move(*arguments, **options)

    if sys.argv[1] == "move":
        real_move, Mover.move = Mover.move, move
    elif sys.argv[1] == "sessions":
        cli.run = mortal()(cli.run)
    else:
        Editor.change = mortal()(Editor.change)


for request in sys.stdin:
    steps, *sys.argv[1:] = json.loads(request)
    if (child := os.fork()) == 0:
        os.dup2(2, 1)
        die_after(steps)
        main()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
