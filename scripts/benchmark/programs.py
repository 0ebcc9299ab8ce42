"""Runs each measured program once, on the same CPUs, and gives its figures."""

import contextlib
import json
import math
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIMEOUT = 120
Process = subprocess.Popen[str]


class Failure(Exception):
    """A program gave no figure."""


@dataclass(frozen=True)
class Speed:
    """Microseconds for one message: one way in a ping-pong, and between two in a stream."""

    mean: float
    median: float


@dataclass(frozen=True)
class Delay:
    """The distribution of a delay, in microseconds."""

    mean: float
    p50: float
    p90: float
    p99: float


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


def output_of(process: Process, name: str) -> str:
    try:
        text = process.communicate(timeout=TIMEOUT)[0]
    except subprocess.TimeoutExpired:
        raise Failure(f"{name} took over {TIMEOUT} s") from None
    if process.returncode != 0:
        last_line = (text.strip().splitlines() or [""])[-1]
        raise Failure(f"{name} ended with status {process.returncode}: {last_line}")
    return text


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def await_listener(server: Process, name: str, port: int) -> None:
    deadline = time.monotonic() + TIMEOUT
    while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{name} did not listen: {output_of(server, name)}")
        time.sleep(0.005)


def datperf_results(text: str) -> list[dict[str, Any]]:
    document = json.JSONDecoder().raw_decode(text, text.index('{\n  "ia"'))[0]
    for result in document["results"]:
        if "skipped" in result:
            raise Failure(f"datperf skipped {result['test']}: {result['skipped']}")
    return list(document["results"])


def ucx_speeds(text: str) -> list[Speed]:
    """Its CSV lines end: median, recent and overall time, two bandwidths, two rates."""
    speeds = []
    for line in text.splitlines():
        with contextlib.suppress(ValueError):
            median, _, overall, _, _, _, rate = map(float, line.split(",")[-7:])
            # The times have three decimals, too few for the quickest.
            speeds.append(Speed(1e6 / rate if overall < 1 else overall, median))
    return speeds


@dataclass(frozen=True)
class Programs:
    build: Path  # the build tree of the programs
    libraries: Path  # the build tree of the libraries that they load
    cpus: tuple[int, int]
    milliseconds: int  # for one measurement
    # When set, the other libraries and the limits are not run, and their figures are NaN.
    dapple_only: bool = False

    @property
    def library_path(self) -> str:
        return f"{self.libraries}/dat/.libs:{self.libraries}/provider/.libs"

    def binary(self, path: str) -> Path:
        """The program itself, not libtool's wrapper, which would choose the libraries."""
        wrapper = self.build / path
        real = wrapper.parent / ".libs" / wrapper.name
        return real if real.exists() else wrapper

    def limit(self, kind: str, milliseconds: int | None = None) -> float:
        return self.limit_delay(kind, milliseconds).p50

    def limit_delay(self, kind: str, milliseconds: int | None = None) -> Delay:
        if self.dapple_only:
            return Delay(*[math.nan] * 4)
        time_allowed = milliseconds or self.milliseconds
        command = [self.binary("scripts/benchmark/limits"), kind, *self.cpus, time_allowed]
        with started(command, self.cpus, LD_LIBRARY_PATH=self.library_path) as process:
            return Delay(*map(float, output_of(process, f"limits {kind}").split()))

    def p99_beside_faults(self, link: str, faults: int) -> tuple[float, float]:
        """Healthy clients' p99 in microseconds, first without faults and then with them."""
        if self.libraries != self.build:
            raise Failure("the fault test loads only the libraries of its own tree")
        command = [self.binary("tests/isolation-tests"), "random_faults/"]
        variables = {"DAPPLE_TEST_IAS": f"dapl-{link}", "DAPPLE_TEST_FAULTS": str(faults)}
        with started(command, self.cpus, **variables) as process:
            text = output_of(process, "isolation-tests")
        figures = re.search(r"(\S+) without faults, (\S+) with faults", text)
        if figures is None:
            raise Failure(f"isolation-tests gave no figure: {text.strip()}")
        return float(figures[1]), float(figures[2])

    def start_datperf(
        self, link: str, *arguments: object
    ) -> contextlib.AbstractContextManager[Process]:
        command = [self.binary("dtest/datperf/datperf"), "--json", "-P", f"dapl-{link}", *arguments]
        return started(command, self.cpus, LD_LIBRARY_PATH=self.library_path)

    def datperf(self, link: str, *arguments: object) -> list[dict[str, Any]]:
        pinning = f"{self.cpus[0]},{self.cpus[1]}"
        with self.start_datperf(
            link, "-C", pinning, "-T", self.milliseconds, *arguments
        ) as process:
            return datperf_results(output_of(process, "datperf"))

    def dapple(
        self, link: str, test: str, measure: str, sizes: Sequence[int], *arguments: object
    ) -> list[Speed]:
        size_list = ",".join(map(str, sizes))
        results = self.datperf(link, "-t", test, "-m", measure, "-b", size_list, *arguments)
        if measure == "latency":
            return [Speed(r["mean_us"], r["median_us"]) for r in results if "mean_us" in r]
        return [Speed(*[1e6 / r["messages_per_second"]] * 2) for r in results]

    def iterations(self, link: str, streaming: bool, size: int) -> int:
        """The peers take a count, not a time. A rough guess of their speed is enough for that."""
        overhead, bytes_per_microsecond = (0.1, 8000) if link == "shm" else (8.0, 2500)
        each = overhead + size / bytes_per_microsecond
        return max(4, int(self.milliseconds * 1000 / (each if streaming else 2.5 * each)))

    @contextlib.contextmanager
    def ucx_pair(
        self, link: str, arguments: Sequence[object], pinned: bool = True
    ) -> Iterator[Process]:
        transport = (
            {"UCX_TLS": "sm"} if link == "shm" else {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
        )
        port = free_port()
        command = ["ucx_perftest", "-p", port, "-v", *arguments]
        with started(command, self.cpus[1:] if pinned else self.cpus, **transport) as server:
            await_listener(server, "ucx_perftest", port)
            cpus = self.cpus[:1] if pinned else self.cpus
            with started([*command, "127.0.0.1"], cpus, **transport) as client:
                yield client
                if pinned:
                    output_of(server, "ucx_perftest's server")

    def ucx(self, link: str, test: str, sizes: Sequence[int], *arguments: object) -> list[Speed]:
        if self.dapple_only:
            return [Speed(math.nan, math.nan)] * len(sizes)
        with tempfile.NamedTemporaryFile("w") as batch:
            for size in sizes:
                count = self.iterations(link, not test.endswith("_lat"), size)
                print(f"case -t {test} -s {size} -n {count} -w {count // 10 + 1}", file=batch)
            batch.flush()
            with self.ucx_pair(link, ["-f", "-b", batch.name, *arguments]) as client:
                speeds = ucx_speeds(output_of(client, f"ucx_perftest -t {test}"))
        if len(speeds) != len(sizes):
            raise Failure(f"ucx_perftest -t {test} gave {len(speeds)} of {len(sizes)} results")
        return speeds

    def libfabric(self, link: str, size: int) -> float:
        """Mean microseconds one way: fi_pingpong gives nothing else."""
        if self.dapple_only:
            return math.nan
        port = free_port()
        endpoint = "rdm" if link == "shm" else "msg"
        count = self.iterations(link, False, size)
        choice = {"FI_PROVIDER": link, "FI_TCP_IFACE": "lo"}
        command = ["fi_pingpong", "-p", link, "-e", endpoint, "-S", size, "-I", count]
        with started([*command, "-B", port], self.cpus[1:], **choice) as server:
            await_listener(server, "fi_pingpong", port)
            client_command = [*command, "-P", port, "127.0.0.1"]
            with started(client_command, self.cpus[:1], **choice) as client:
                text = output_of(client, "fi_pingpong")
            output_of(server, "fi_pingpong's server")  # killed, it would leave its file in /dev/shm
        return float(text.split()[-2])


@dataclass(frozen=True)
class Bench:
    """What a case is given for one round."""

    run: Programs
    sweep_sizes: Sequence[int]
    few: int
    many: int
    quick: bool
    round: int = 1
