"""Keeps a small data folder of the current formats as a fixture: `python -m tests.old_data`."""

import json
import shutil
import tarfile
from pathlib import Path

from tests.builder import broken_chain, killed_in_a_call, turns
from tests.features.erase.searching import KEY
from tests.home import FIXTURES, Home

FOLDER = FIXTURES / "data"
EXAMPLE_HOME = Path("/tmp/riffd-example")


def _fill(home):
    repaired, undone = home.write(broken_chain(), "repaired.jsonl"), home.write(killed_in_a_call(), "undone.jsonl")
    deleted, forgotten = home.write(turns(2), "deleted.jsonl"), home.write(broken_chain(), "forgotten.jsonl")
    home.write(f"OUTPUT {KEY}".encode(), "deleted/tool-results/b1.txt")
    home.riffd("run", "--once")
    home.riffd("forget", forgotten)
    home.riffd("undo", home.riffd("fix", "--json", undone).json["repairs"][0]["id"])
    deleted.unlink()
    home.riffd("run", "--once")
    assert home.riffd("redact", "--yes", stdin=KEY.encode()).code == 0
    assert repaired.read_bytes() == bytes(turns())
    assert home.riffd("verify").code == 0


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(("riffd/lock", "riffd/reserve")) else member


def main():
    EXAMPLE_HOME.mkdir()
    try:
        home = Home(EXAMPLE_HOME)
        home.environment["RIFFD_HOST"] = "example"
        _fill(home)
        name = "journal{journal}-archive{archive}-schema{schema}".format(
            **json.loads((home.data / "format.json").read_text())
        )
        FOLDER.mkdir(exist_ok=True)
        with tarfile.open(FOLDER / f"{name}.tar.gz", "x:gz") as packed:
            packed.add(home.data, "riffd", filter=anonymous)
    finally:
        shutil.rmtree(EXAMPLE_HOME)


if __name__ == "__main__":
    main()
