"""A real pseudo-terminal, with an emulator that shows what a user would see on it."""

import fcntl
import os
import pty
import select
import struct
import termios
import time

import pyte

ENTER, TAB, ESCAPE, DOWN, PAGE_DOWN = "\r", "\t", "\x1b", "\x1b[B", "\x1b[6~"
CTRL_C, CTRL_O, CTRL_U, CTRL_Y = "\x03", "\x0f", "\x15", "\x19"


class _Screen(pyte.Screen):
    """pyte fails on the private forms of these sequences, which the real clients send."""

    def select_graphic_rendition(self, *attributes, private=False):
        if not private:
            super().select_graphic_rendition(*attributes)

    def report_device_status(self, mode=0, private=False):
        if not private:
            super().report_device_status(mode)


class Terminal:
    def __init__(self, columns=80, rows=24):
        self._keyboard, self.device = pty.openpty()
        self.screen, self.written = _Screen(columns, rows), b""
        self._stream = pyte.ByteStream(self.screen)
        self.screen.write_process_input = self.type  # It answers a program that asks where the cursor is.
        self.resize(columns, rows)
        self.original_modes = self.modes

    def __enter__(self):
        return self

    def __exit__(self, *error):
        os.close(self._keyboard)
        os.close(self.device)

    @property
    def streams(self):
        """Options for `Popen` that make it the process's controlling terminal. stdout is left to the caller."""

        def take_control():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        return {"stdin": self.device, "stderr": self.device, "start_new_session": True, "preexec_fn": take_control}

    @property
    def modes(self):
        return termios.tcgetattr(self.device)

    @property
    def lines(self):
        rows = (self.screen.buffer[row] for row in range(self.screen.lines))
        return ["".join(row[column].data for column in range(self.screen.columns)).rstrip() for row in rows]

    @property
    def text(self):
        return "\n".join(self.lines)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def read(self, seconds=0.02):
        """Takes in what was written, and returns the time at which that arrived, or None if nothing did."""
        if not select.select([self._keyboard], [], [], seconds)[0]:
            return None
        arrived, data = time.perf_counter(), os.read(self._keyboard, 1 << 16)
        self.written += data
        self._stream.feed(data)
        return arrived

    def wait_until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while self.read(0) or not condition():
            assert time.monotonic() < deadline, self.text
            self.read()

    def wait_for(self, *texts, without=None):
        self.wait_until(lambda: all(each in self.text for each in texts) and not (without and without in self.text))

    def wait_for_exit(self, process, seconds=60):
        self.wait_until(lambda: process.poll() is not None, seconds)
        while self.read(0):
            pass
        return process.returncode
