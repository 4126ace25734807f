"""What differs between Linux and macOS."""

import errno
import fcntl
import os
import select
import signal
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

LAUNCHD_LABEL = "local.riffd"

_PR_SET_PDEATHSIG = 1
_EXIT_POLL_SECONDS = 0.05
_CLOCK_SECONDS = 5  # A process's start is known only roughly.
_NO_FULL_FLUSH = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)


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


def is_open_in_another_process(*paths: str) -> bool:
    """For systems without leases. macOS does not tell how a file was opened, so there a reader counts too."""
    import psutil

    wanted = set(map(os.path.realpath, paths))
    for pid in psutil.pids():
        with unless_unreadable():
            files = psutil.Process(pid).open_files() if pid != os.getpid() else []
            if any(file.path in wanted and getattr(file, "mode", None) != "r" for file in files):
                return True
    return False


def flush(descriptor: int) -> None:
    """Put it on the disk. The `fsync` of macOS leaves it in the drive's cache, but is all that a file server has."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _NO_FULL_FLUSH:
                raise
    os.fsync(descriptor)  # noqa: TID251


def process_start(pid: int) -> str | None:
    """A process's start time as Claude Code's registry gives it, where that is known."""
    if sys.platform != "linux":
        import psutil

        with suppress(psutil.Error, OSError):
            return _start_by_ps(psutil.Process(pid))
        return None
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return None
    # The name in brackets is field 2, and may hold spaces. The start time is field 22.
    return status.rpartition(b")")[2].split()[19].decode()


@lru_cache(256)
def _start_by_ps(process: "psutil.Process") -> str | None:
    """Not `create_time`, which on macOS grows with each correction of the clock. A reused pid is another key."""
    import subprocess

    command, plain = ["/bin/ps", "-o", "lstart=", "-p", str(process.pid)], {"LC_ALL": "C", "TZ": "UTC"}
    return subprocess.run(command, env=plain, capture_output=True, text=True).stdout.strip() or None


def started_after(pid: int, moment: float) -> bool:
    """False where that cannot be told."""
    import psutil

    with suppress(psutil.Error, ValueError):
        if sys.platform == "linux":
            return psutil.Process(pid).create_time() > moment + _CLOCK_SECONDS
        started = datetime.strptime(process_start(pid) or "", "%a %b %d %H:%M:%S %Y")
        return started.replace(tzinfo=UTC).timestamp() > moment + _CLOCK_SECONDS
    return False


def is_pid_reused(pid: int, start: str | None, noted_at: float) -> bool:
    """Whether it is no longer the process that wrote down this `process_start` of its own."""
    if process_start(pid) in (None, start):
        return False
    if sys.platform == "linux":
        return start is not None
    # A client might spell the time in another zone, so a difference alone proves nothing.
    return started_after(pid, noted_at)


def own_processes() -> Iterator[tuple[int, str]]:
    """Each pid and name. A repair asks just before it writes, and on Linux psutil takes several times as long."""
    if sys.platform != "linux":
        import psutil

        for process in psutil.process_iter():
            with unless_unreadable():
                if process.uids().real == os.getuid():
                    yield process.pid, process.name()
        return
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.getuid():
                with open(f"/proc/{pid}/comm", "rb", buffering=0) as name:
                    yield int(pid), os.fsdecode(name.read(64)).removesuffix("\n")


def reads_from_a_program(pid: int) -> bool:
    """Whether the process's standard input is a pipe or a socket. macOS only tells whether it has no terminal."""
    import psutil

    with unless_unreadable():
        if sys.platform != "linux":
            return psutil.Process(pid).terminal() is None
        mode = os.stat(f"/proc/{pid}/fd/0").st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


def unless_unreadable() -> suppress:
    """For a look at a process. On macOS, psutil fails in these other ways too when it cannot read a command line."""
    import psutil

    return suppress(psutil.Error, OSError, SystemError)


async def wait_for_exit(pid: int) -> None:
    """Returns as the process ends, even if nobody reaps it. It need not be a child."""
    import anyio  # Every command imports this module, and only the daemon waits.
    import psutil

    # A Python that was built for old kernels, as conda's is, has no `pidfd_open`.
    with suppress(OSError, AttributeError), _readable_on_exit(pid) as descriptor:
        await anyio.wait_readable(descriptor)
        return
    with suppress(psutil.NoSuchProcess):  # It has gone already, or its end cannot be reported.
        known = psutil.Process(pid)
        while known.is_running() and known.status() != psutil.STATUS_ZOMBIE:
            await anyio.sleep(_EXIT_POLL_SECONDS)


@contextmanager
def _readable_on_exit(pid: int) -> Iterator[int]:
    if sys.platform == "linux":
        with open(os.pidfd_open(pid), "rb", buffering=0) as process:
            yield process.fileno()
    else:
        with closing(select.kqueue()) as queue:
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
            yield queue.fileno()


def reports_lost_file_events() -> bool:
    """watchdog passes on inotify's overflow, but not that of FSEvents."""
    return sys.platform == "linux"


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
    if len(os.fsencode(path)) < 100:
        yield str(path)
    elif sys.platform == "linux":
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{folder}/{path.name}"
        finally:
            os.close(folder)
    else:
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as private:  # The usual place is itself half as long as that.
            os.symlink(path.parent, f"{private}/folder")
            yield f"{private}/folder/{path.name}"


def has_seatbelt() -> bool:
    """Whether a client can run in the macOS sandbox, `sandbox-exec`."""
    return sys.platform == "darwin"


def has_launchd() -> bool:
    return sys.platform == "darwin"


def failed_daemon_code(*, is_lasting: bool) -> int:
    """The exit code that gets it started again, unless that cannot help. Run by hand, it is 2 as for any command."""
    if os.environ.get("XPC_SERVICE_NAME") == LAUNCHD_LABEL:
        return 0 if is_lasting else os.EX_TEMPFAIL  # launchd tells only 0 from the rest.
    return os.EX_TEMPFAIL if "NOTIFY_SOCKET" in os.environ and not is_lasting else 2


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
