"""Starting a program on chosen CPUs, and collecting its output."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

TIMEOUT = 60
Process = subprocess.Popen[str]


class Failure(Exception):
    """A program gave no figure."""


@contextlib.contextmanager
def started(command: Sequence[object], cpus: Sequence[int], **variables: str) -> Iterator[Process]:
    words = ["taskset", "-c", ",".join(map(str, cpus)), *map(str, command)]
    with subprocess.Popen(
        words,
        env=os.environ | variables,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def kept_awake(cpus: Sequence[int]) -> Iterator[None]:
    """Keeps the CPUs from halting, as idle=poll does, with loops that give way to any other work.

    A hypervisor places a halted CPU anew when it wakes, which changes a cache line's time tenfold.
    """
    loop = f"import os\nwhile os.getppid() == {os.getpid()}: os.sched_yield()"
    with contextlib.ExitStack() as stack:
        for cpu in cpus:
            stack.enter_context(started(["chrt", "--idle", 0, sys.executable, "-c", loop], [cpu]))
        yield


def output_of(process: Process, name: str) -> str:
    try:
        text = process.communicate(timeout=TIMEOUT)[0]
    except subprocess.TimeoutExpired:
        raise Failure(f"{name} took over {TIMEOUT} s") from None
    if process.returncode != 0:
        last_line = (text.strip().splitlines() or [""])[-1]
        raise Failure(f"{name} ended with status {process.returncode}: {last_line}")
    return text


def await_condition(
    process: Process, name: str, event: str, has_happened: Callable[[], bool]
) -> None:
    """Fails if the process ends first. `event` completes the sentence "NAME did not"."""
    deadline = time.monotonic() + TIMEOUT
    while not has_happened():
        if process.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{name} did not {event}: {output_of(process, name)}")
        time.sleep(0.005)
