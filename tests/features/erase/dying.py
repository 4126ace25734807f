"""Runs `riffd redact --yes`, and kills it before its Nth write from when it is given the order."""

import os
import signal
import sys
from itertools import count

from riffd.__main__ import main
from riffd.storage.redaction_jobs import RedactionJobs

steps, last, give = count(), int(sys.argv[1]), RedactionJobs.submit


def fatal(function):
    def step(*arguments, **options):
        if next(steps) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)

    return step


def give_and_be_mortal(*arguments):
    order = give(*arguments)
    vars(os).update({name: fatal(getattr(os, name)) for name in ("write", "pwrite", "replace", "unlink", "utime")})
    return order


RedactionJobs.submit = give_and_be_mortal
sys.argv[1:] = ["redact", "--yes"]
main()
