import re
import subprocess
import sys

from tests.editing import busy_writer

_WRITTEN = re.compile(rb'\{"type":"mode","written":\d+\}\n')


def without_written_lines(path):
    return _WRITTEN.sub(b"", path.read_bytes())


class Writer:
    def __init__(self, home, path, pause=0.001):
        command = [sys.executable, "-I", "-S", busy_writer.__file__, path, str(pause)]
        self._process, self._path = home.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE), path
        self.count = None

    def stop(self):
        self.count = int(self._process.communicate()[0])

    def assert_every_line_is_there_once(self):
        assert sorted(_WRITTEN.findall(self._path.read_bytes())) == sorted(map(busy_writer.line, range(self.count)))
