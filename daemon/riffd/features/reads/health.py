"""Reports an installed hook that can no longer start. It is silent by design, so nothing else would show that."""

import os
import shlex
from contextlib import suppress

from riffd.agents import agent_hooks
from riffd.api.feature import HealthFinding


def hook_findings() -> list[HealthFinding]:
    """The hook's command names the interpreter and the script, which both move when riffd gets another Python."""
    missing = list[str]()
    for command in agent_hooks().installed_commands():
        with suppress(ValueError):
            paths = [word for word in shlex.split(command, comments=True) if word.startswith("/")]
            missing += [path for path in paths[:2] if not os.path.exists(path)]
    if not missing:
        return []
    message = f"The installed hook does nothing, because {min(missing)} no longer exists."
    return [HealthFinding(kind="broken_hook", severity="warning", message=message, command="riffd hook install")]
