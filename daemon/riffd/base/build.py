"""Which code this process runs. Two installations from a repository can differ and have one version number."""

import os
import zlib


def checksum_of_source(package: str) -> str:
    """The same wherever and whenever it was installed."""
    checksum = 0
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py") and not name.startswith(".")):
            with open(f"{folder}/{name}", "rb", buffering=0) as source:
                checksum = zlib.crc32(source.readall(), checksum)
    return f"{checksum:08x}"


BUILD = checksum_of_source(os.path.dirname(os.path.dirname(__file__)))
"""Taken on import, since an upgrade replaces the files under a running daemon."""
