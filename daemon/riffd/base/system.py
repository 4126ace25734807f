"""Operations that differ between Linux and macOS: on files, processes, sockets and service managers."""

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
_CLOCK_SECONDS = 5  # A process's start time is known only roughly.
_NO_FULL_FLUSH = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)


def is_open_for_writing(descriptor: int) -> bool | None:
    """Whether any process has the file open for writing. Returns None where the system cannot tell.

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
    """The fallback for systems without leases. macOS does not report the open mode, so there a reader counts too."""
    import psutil

    wanted = set(map(os.path.realpath, paths))
    for pid in psutil.pids():
        with suppress_process_errors():
            files = psutil.Process(pid).open_files() if pid != os.getpid() else []
            if any(file.path in wanted and getattr(file, "mode", None) != "r" for file in files):
                return True
    return False


def flush(descriptor: int) -> None:
    """Flush a descriptor to disk.

    On macOS, `fsync` leaves the data in the drive's cache, so it is only the fallback, as on a network file system.
    """
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _NO_FULL_FLUSH:
                raise
    os.fsync(descriptor)  # noqa: TID251


def process_start(pid: int) -> str | None:
    """Return a process's start time in the format of Claude Code's registry, or None if it is unknown."""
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
    """Ask `ps` for the start time, because on macOS psutil's `create_time` grows with each clock correction.

    The cache is keyed by the `Process`, so a reused pid does not get a stale value.
    """
    import subprocess

    command, plain = ["/bin/ps", "-o", "lstart=", "-p", str(process.pid)], {"LC_ALL": "C", "TZ": "UTC"}
    return subprocess.run(command, env=plain, capture_output=True, text=True).stdout.strip() or None


def started_after(pid: int, moment: float) -> bool:
    """Whether the process started after `moment`. Returns False if its start time is unknown."""
    import psutil

    with suppress(psutil.Error, ValueError):
        if sys.platform == "linux":
            return psutil.Process(pid).create_time() > moment + _CLOCK_SECONDS
        started = datetime.strptime(process_start(pid) or "", "%a %b %d %H:%M:%S %Y")
        return started.replace(tzinfo=UTC).timestamp() > moment + _CLOCK_SECONDS
    return False


def is_pid_reused(pid: int, start: str | None, noted_at: float) -> bool:
    """Whether the pid no longer belongs to the process that recorded `start` as its `process_start`."""
    if process_start(pid) in (None, start):
        return False
    if sys.platform == "linux":
        return start is not None
    # A client might format the time in another time zone, so a difference alone proves nothing.
    return started_after(pid, noted_at)


def own_processes() -> Iterator[tuple[int, str]]:
    """Yield the pid and name of each of the user's processes.

    A repair calls this just before it writes, so on Linux it reads `/proc` directly: psutil is several times slower.
    """
    if sys.platform != "linux":
        import psutil

        for process in psutil.process_iter():
            with suppress_process_errors():
                if process.uids().real == os.getuid():
                    yield process.pid, process.name()
        return
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.getuid():
                with open(f"/proc/{pid}/comm", "rb", buffering=0) as name:
                    yield int(pid), os.fsdecode(name.read(64)).removesuffix("\n")


def has_piped_stdin(pid: int) -> bool:
    """Whether the process's stdin is a pipe or a socket. On macOS, this only tests that it has no terminal."""
    import psutil

    with suppress_process_errors():
        if sys.platform != "linux":
            return psutil.Process(pid).terminal() is None
        mode = os.stat(f"/proc/{pid}/fd/0").st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


def suppress_process_errors() -> suppress:
    """Suppress the errors of inspecting a process.

    On macOS, psutil also raises `OSError` or `SystemError` when it cannot read a command line.
    """
    import psutil

    return suppress(psutil.Error, OSError, SystemError)


async def wait_for_exit(pid: int) -> None:
    """Wait until the process exits, even if nobody reaps it. The process need not be a child."""
    import anyio  # Every command imports this module, and only the daemon waits.
    import psutil

    # A Python that was built for old kernels, as conda's is, has no `pidfd_open`.
    with suppress(OSError, AttributeError), _readable_on_exit(pid) as descriptor:
        await anyio.wait_readable(descriptor)
        return
    with suppress(psutil.NoSuchProcess):  # The process has already exited, or the system cannot report its exit.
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
    """Whether dropped file events are reported. watchdog passes on an overflow of inotify, but not of FSEvents."""
    return sys.platform == "linux"


def machine_id() -> str:
    for path in ("/etc/machine-id", "/var/lib/dbus/machine-id"):
        with suppress(OSError):
            return Path(path).read_text().strip()
    return ""


def is_own_pid_domain(domain: str) -> bool:
    """Whether a registry entry's `linux:<machine id>:pid:[<inode>]` names riffd's own pid namespace."""
    if sys.platform != "linux":
        return not domain.startswith("linux:")
    try:
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        return False
    return domain in (f"linux:{machine_id()}:{namespace}", f"linux::{namespace}")


def die_with_parent() -> None:
    """Have Linux kill this process when its parent exits. Elsewhere, a child exits when it finds its input closed."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """Yield an address for a Unix socket that fits in about 100 bytes, however long its path is."""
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

        # The default temporary folder alone takes half of the limit.
        with tempfile.TemporaryDirectory(dir="/tmp") as private:
            os.symlink(path.parent, f"{private}/folder")
            yield f"{private}/folder/{path.name}"


def has_seatbelt() -> bool:
    """Whether a client can run in the macOS sandbox, `sandbox-exec`."""
    return sys.platform == "darwin"


def has_launchd() -> bool:
    return sys.platform == "darwin"


def failed_daemon_code(*, is_lasting: bool) -> int:
    """Return the exit code that makes the service manager restart the daemon, unless a restart cannot help.

    A daemon that was started by hand exits with 2, like any other failed command.
    """
    if os.environ.get("XPC_SERVICE_NAME") == LAUNCHD_LABEL:
        return 0 if is_lasting else os.EX_TEMPFAIL  # launchd only distinguishes zero from non-zero.
    return os.EX_TEMPFAIL if "NOTIFY_SOCKET" in os.environ and not is_lasting else 2


def notify_systemd(state: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        sender.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def watchdog_seconds() -> float | None:
    """Return the interval at which to ping systemd's watchdog, or None if the watchdog is off."""
    microseconds, pid = os.environ.get("WATCHDOG_USEC", ""), os.environ.get("WATCHDOG_PID")
    is_for_us = microseconds.isdecimal() and int(microseconds) > 0 and pid in (None, str(os.getpid()))
    return int(microseconds) / 2e6 if is_for_us else None
