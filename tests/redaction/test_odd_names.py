"""A transcript whose file name is not UTF-8."""

import os

from tests.home import wait_for
from tests.redaction.searching import leaky

NAME = os.fsdecode(b"caf\xe9.jsonl")


def test_status_names_it(home):
    home.write(leaky(), NAME)
    home.daemon()
    wait_for(lambda: "its name is not UTF-8" in " ".join(home.riffd("status").out.split()))
    assert "caf" in home.riffd("status", "--json").out
