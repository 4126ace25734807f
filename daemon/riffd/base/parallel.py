"""Spreads work over forked processes.

The standard pools hang if a worker is killed mid-reply, or if a memory limit prevents a thread from starting.
"""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import TypeVar

from riffd.base.errors import RiffdError, describe, describe_exit

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def map_in_processes(function: Callable[[_Task], _Result], tasks: Sequence[_Task], count: int) -> Iterator[_Result]:
    """Run the tasks in up to `count` processes, and yield the results in the order of the tasks."""

    def serve(pipe: Connection, parents_end: Connection) -> None:
        parents_end.close()  # The worker then sees the end of the pipe, and exits, when the parent dies.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            while True:
                pipe.send((index := pipe.recv(), function(tasks[index])))
        except Exception as error:
            with suppress(Exception):
                pipe.send((None, describe(error)))

    context, waiting, workers = multiprocessing.get_context("fork"), list(reversed(range(len(tasks)))), {}
    with ExitStack() as stack:
        for _ in range(min(count, len(tasks))):
            ours, theirs = context.Pipe()
            stack.enter_context(ours).send(waiting.pop())
            with theirs:
                workers[ours] = worker = context.Process(target=serve, args=(theirs, ours), daemon=True)
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        done: dict[int, _Result] = {}
        for position in range(len(tasks)):
            while position not in done:
                ready = wait(workers)
                pipe = next(each for each in workers if each in ready)
                try:
                    index, result = pipe.recv()
                    if index is None:
                        raise RiffdError(f"a worker process failed: {result}")
                    done[index] = result
                    if waiting:
                        pipe.send(waiting.pop())
                except (EOFError, OSError):
                    workers[pipe].join()
                    raise RiffdError(f"a worker process {describe_exit(workers[pipe].exitcode or 0)}") from None
            yield done.pop(position)
