"""Every call that only Linux has, each with what stands in for it elsewhere."""

import fcntl
import os
import signal
import socket
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_EXIT_POLL_SECONDS = 0.05


def is_open_for_writing(descriptor: int) -> bool | None:
    """Whether any process can still write to the file. None where the system cannot tell.

    The kernel grants a read lease only on a file that nobody has open for writing.
    """
    if sys.platform != "linux":
        return None
    try:
        # A writer that opens the file during the lease signals us, and the default, SIGIO, would be fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def process_start(pid: int) -> str | None:
    """A process's start time as the client's registry gives it, where that is known."""
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return None
    # The name in brackets is field 2, and may hold spaces. The start time is field 22.
    return status.rpartition(b")")[2].split()[19].decode()


def own_processes_named(names: Container[str]) -> list[int]:
    """A repair asks just before it writes, and on Linux psutil takes several times as long."""
    if sys.platform != "linux":
        import psutil

        named = (process for process in psutil.process_iter(["name", "uids"]) if process.info["name"] in names)
        return [process.pid for process in named if process.info["uids"] and process.info["uids"].real == os.getuid()]
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.getuid():
                with open(f"/proc/{pid}/comm", "rb", buffering=0) as name:
                    found += [int(pid)] if os.fsdecode(name.read(64)).removesuffix("\n") in names else []
    return found


async def wait_for_exit(pid: int) -> None:
    """Returns as the process ends, even if nobody reaps it. It need not be a child."""
    import anyio  # Every command imports this module, and only the daemon waits.
    import psutil

    if sys.platform == "linux":
        with suppress(OSError), open(os.pidfd_open(pid), "rb", buffering=0) as process:
            await anyio.wait_readable(process)
            return
    with suppress(psutil.NoSuchProcess):
        known = psutil.Process(pid)
        while known.is_running() and known.status() != psutil.STATUS_ZOMBIE:
            await anyio.sleep(_EXIT_POLL_SECONDS)


def machine_id() -> str:
    for path in ("/etc/machine-id", "/var/lib/dbus/machine-id"):
        with suppress(OSError):
            return Path(path).read_text().strip()
    return ""


def is_own_pid_domain(domain: str) -> bool:
    """Whether a registry entry's `linux:<machine id>:pid:[<inode>]` means the pids that riffd sees."""
    if sys.platform != "linux":
        return not domain.startswith("linux:")
    try:
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        return False
    return domain in (f"linux:{machine_id()}:{namespace}", f"linux::{namespace}")


def die_with_parent() -> None:
    """Elsewhere a child ends when it next finds its input closed."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A name for a Unix socket that fits in about 100 bytes, however deep its folder is."""
    if sys.platform != "linux" or len(os.fsencode(path)) < 100:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def notify_systemd(state: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        sender.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def watchdog_seconds() -> float | None:
    """How often systemd wants a sign of life, if it does."""
    microseconds, pid = os.environ.get("WATCHDOG_USEC", ""), os.environ.get("WATCHDOG_PID")
    is_for_us = microseconds.isdecimal() and int(microseconds) > 0 and pid in (None, str(os.getpid()))
    return int(microseconds) / 2e6 if is_for_us else None
