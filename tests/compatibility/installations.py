"""Keeps the hook and the unit that a release installs: `python -m tests.compatibility.installations RIFFD OUT`.

RIFFD is the release's executable. The folders of its installation are replaced with those named here.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.home import Home

HOME = "/tmp/riffd-example"
SCRIPTS, PACKAGE = f"{HOME}/tool/bin", f"{HOME}/tool/site-packages/riffd"
FILES = (".claude/settings.json", "config/systemd/user/riffd.service")


def _output(home, *command):
    process = home.spawn(list(map(str, command)), {"PATH": "/usr/bin:/bin"}, stdout=subprocess.PIPE, text=True)
    out, _ = process.communicate()
    assert process.returncode == 0, command
    return out.strip()


def folders(riffd, home):
    """The actual folder for each that a fixture names."""
    script = "import riffd; print(riffd.__path__[0])"
    package = _output(home, Path(riffd).with_name("python"), "-I", "-c", script)
    return {SCRIPTS: str(Path(riffd).parent), PACKAGE: package, HOME: str(home.path)}


def main(riffd, out):
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        home = Home(folder)
        home.projects.mkdir(parents=True)
        for command in ("hook", "service"):
            _output(home, riffd, command, "install")
        for name in FILES:
            text = (home.path / name).read_text()
            for example, actual in folders(riffd, home).items():
                text = text.replace(actual, example)
            with (out / Path(name).name).open("x") as file:
                file.write(text)


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
