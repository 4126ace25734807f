"""The scanner's process. It answers each block of bytes on stdin with a line of JSON, and ends with its input."""

import json
import os
import signal
import sys

from riffd.features.secrets.detection import Detector


def main(cache_folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to riffd too, which then ends this process.
    os.umask(0o077)
    detector = Detector(cache_folder)
    while size := sys.stdin.buffer.readline():
        print(json.dumps(detector.matches(sys.stdin.buffer.read(int(size)))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
