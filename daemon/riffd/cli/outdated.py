"""Whether the running daemon is the one that this installation and these settings would start."""

import os
import time
from pathlib import Path

from riffd import __version__, paths
from riffd.api.results import Outdated, Status
from riffd.cli.output import short_path


def outdated(status: Status) -> list[Outdated]:
    """The daemon can tell only of its own config file, and that of the first release not even of that."""
    if not status["running"]:
        return []
    found = [*_version(status), *status.get("outdated", [])]
    if "outdated" not in status and _has_changed_under(status, config := paths.config_file()):
        found.append(_settings(f"{short_path(str(config))} has changed since the daemon started."))
    if (mode := os.environ.get("RIFFD_MODE", status["mode"])) != status["mode"]:
        found.append(_settings(f"RIFFD_MODE is {mode} here, but the daemon runs in {status['mode']} mode."))
    return found


def _version(status: Status) -> list[Outdated]:
    from riffd.build import BUILD

    if status.get("build") == BUILD:
        return []
    which = f"another build of {__version__}" if status["version"] == __version__ else status["version"]
    return [{"what": "version", "message": f"This command is riffd {__version__}, but the daemon runs {which}."}]


def _settings(message: str) -> Outdated:
    return {"what": "settings", "message": message}


def _has_changed_under(status: Status, file: Path) -> bool:
    return os.path.exists(file) and file.stat().st_mtime > time.time() - (status["uptime_seconds"] or 0)
