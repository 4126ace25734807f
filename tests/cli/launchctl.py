"""Stands in for launchctl, for one job. `bootout` returns at once, and `bootstrap` fails until the job has ended."""

import os
import plistlib
import signal
import subprocess
import sys
from pathlib import Path

JOB = Path.home() / "launchd.pid"


def fail(code, message):
    print(message, file=sys.stderr)
    sys.exit(code)


def running_job():
    try:
        pid = int(JOB.read_text())
        return pid if " Z " not in Path(f"/proc/{pid}/stat").read_text() else None
    except OSError:
        return None


def bootstrap(path):
    try:
        job = plistlib.loads(Path(path).read_bytes())
    except ValueError:
        job = None
    if job is None or running_job():
        fail(5, "Bootstrap failed: 5: Input/output error")
    variables = {"HOME": os.environ["HOME"], "XPC_SERVICE_NAME": job["Label"], **job["EnvironmentVariables"]}
    with open(job["StandardErrorPath"], "ab") as log:
        started = subprocess.Popen(job["ProgramArguments"], env=variables, cwd="/", stdout=log, stderr=log)
    JOB.write_text(str(started.pid))


if __name__ == "__main__":
    domain = f"gui/{os.getuid()}"
    match sys.argv[1:]:
        case ["bootstrap", target, path] if target == domain:
            bootstrap(path)
        case [*_, target] if target != f"{domain}/local.riffd":
            fail(64, "Unrecognized target specifier")
        case ["enable", _]:
            pass
        case ["print", _]:
            running_job() or fail(113, "Could not find service")
        case ["bootout", _]:
            os.kill(running_job() or fail(3, "Boot-out failed: 3: No such process"), signal.SIGTERM)
        case ["kill", name, _]:
            os.kill(running_job() or fail(113, "Could not find service"), signal.Signals[name])
        case _:
            fail(64, "Unrecognized subcommand")
