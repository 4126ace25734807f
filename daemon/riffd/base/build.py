"""Identifies the code that this process runs. Two installs from a repository can differ but share a version."""

import os
import zlib


def checksum_of_source(package: str) -> str:
    """Checksum the package's source files. The result does not depend on where or when it was installed."""
    checksum = 0
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py") and not name.startswith(".")):
            with open(f"{folder}/{name}", "rb", buffering=0) as source:
                checksum = zlib.crc32(source.readall(), checksum)
    return f"{checksum:08x}"


BUILD = checksum_of_source(os.path.dirname(os.path.dirname(__file__)))
"""The checksum is computed on import, since an upgrade replaces the files under a running daemon."""
