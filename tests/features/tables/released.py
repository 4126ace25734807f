"""The release that knows only schema 1, from this repository's history."""

import io
import re
import subprocess
import sys
import tarfile

import pytest

from tests.home import ROOT, Ran

COMMIT = "021a846"


class Released:
    def __init__(self, folder):
        packed = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, "daemon", "docs"], capture_output=True)
        if packed.returncode:
            pytest.skip(f"needs the commit {COMMIT}, which this copy of the repository lacks")
        with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
            archive.extractall(folder, filter="data")
        self._code = folder / "daemon"
        self.queries = re.findall(r"^```sql\n(.*?)^```", (folder / "docs/database.md").read_text(), re.M | re.S)

    def riffd(self, home, *arguments, **variables):
        command = [sys.executable, "-P", "-m", "riffd", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = home.spawn(command, {"PYTHONPATH": self._code, **variables}, **pipes)
        out, err = process.communicate(timeout=120)
        assert process.returncode == 0, out + err
        return Ran(0, out, err)
