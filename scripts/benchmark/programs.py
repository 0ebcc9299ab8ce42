"""Runs each of this project's programs once, on the same CPUs, and gives its figures."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hosts import Hosts, free_port
from peers import Build, Peers, Speed
from processes import Failure, Process, output_of, started


@dataclass(frozen=True)
class Delay:
    """The distribution of a delay, in microseconds."""

    mean: float
    p50: float
    p90: float
    p99: float
    supports_p99: bool = True  # It takes 100 samples.


def datperf_results(text: str) -> list[dict[str, Any]]:
    document = json.JSONDecoder().raw_decode(text, text.index('{\n  "ia"'))[0]
    for result in document["results"]:
        if "skipped" in result:
            raise Failure(f"datperf skipped {result['test']}: {result['skipped']}")
    return list(document["results"])


@dataclass(frozen=True)
class Programs:
    build: Path  # the build tree of the programs
    libraries: Path  # the build tree of the libraries that they load
    cpus: tuple[int, int]
    milliseconds: int  # for one measurement
    ucx_builds: Sequence[Build]
    libfabric_builds: Sequence[Build]
    hosts: Hosts = Hosts()
    # When set, the peers give no figures and the limits give NaN.
    dapple_only: bool = False

    @property
    def peers(self) -> Peers:
        builds = ((), ()) if self.dapple_only else (self.ucx_builds, self.libfabric_builds)
        return Peers(*builds, self.hosts, self.cpus, self.milliseconds)

    @property
    def library_path(self) -> str:
        return f"{self.libraries}/dat/.libs:{self.libraries}/provider/.libs"

    def binary(self, path: str) -> Path:
        """The program itself, not libtool's wrapper, which would choose the libraries."""
        wrapper = self.build / path
        real = wrapper.parent / ".libs" / wrapper.name
        return real if real.exists() else wrapper

    def start(self, path: str, *arguments: object) -> contextlib.AbstractContextManager[Process]:
        """Starts a program on the client's host."""
        command = [*self.hosts.client.prefix, self.binary(path), *arguments]
        return started(command, self.cpus, LD_LIBRARY_PATH=self.library_path)

    def numbers_from(self, program: str, kind: str, *arguments: object) -> list[float]:
        with self.start(f"scripts/benchmark/{program}", kind, *arguments) as process:
            return [float(word) for word in output_of(process, f"{program} {kind}").split()]

    def limit(self, kind: str) -> float:
        return self.limit_delay(kind).p50

    def limit_delay(self, kind: str) -> Delay:
        if self.dapple_only:
            return Delay(math.nan, math.nan, math.nan, math.nan)
        hosts = self.hosts
        arguments: list[object] = [*self.cpus, self.milliseconds]
        if hosts.apart:
            arguments += [hosts.server.proc / "ns/net", hosts.server_address(hosts.rails[0])]
        mean, p50, p90, p99 = self.numbers_from("limits", kind, *arguments)
        return Delay(mean, p50, p90, p99)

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

    @contextlib.contextmanager
    def start_datperf(self, link: str, *arguments: object) -> Iterator[Process]:
        """Gives the client. Each side is pinned to its CPU."""
        hosts, path = self.hosts, "dtest/datperf/datperf"
        ia = ("-P", hosts.ia(link))
        client = ("--json", *ia, "-T", self.milliseconds, *arguments)
        if not hosts.apart:
            with self.start(path, *client, "-C", f"{self.cpus[0]},{self.cpus[1]}") as process:
                yield process
            return
        port = free_port()
        command = [*hosts.server.prefix, self.binary(path), "-s", *ia, "-p", port]
        with started(command, self.cpus[1:], LD_LIBRARY_PATH=self.library_path) as server:
            hosts.server.await_listener(server, "datperf's server", port)
            meeting = ("-p", port, hosts.server_address())
            with self.start(path, *client, "-C", self.cpus[0], *meeting) as process:
                yield process

    def datperf(self, link: str, *arguments: object) -> list[dict[str, Any]]:
        with self.start_datperf(link, *arguments) as process:
            return datperf_results(output_of(process, "datperf"))

    def dapple(
        self, link: str, test: str, measure: str, sizes: Sequence[int], *arguments: object
    ) -> list[Speed]:
        size_list = ",".join(map(str, sizes))
        results = self.datperf(link, "-t", test, "-m", measure, "-b", size_list, *arguments)
        if measure == "latency":
            return [Speed(r["mean_us"], r["median_us"]) for r in results if "mean_us" in r]
        return [Speed(*[1e6 / r["messages_per_second"]] * 2) for r in results]

    def latency(self, link: str, test: str, size: int, *arguments: object) -> float:
        return self.dapple(link, test, "latency", [size], *arguments)[0].median

    def stream(self, link: str, test: str, size: int, *arguments: object) -> float:
        """Microseconds between two messages."""
        return self.dapple(link, test, "bandwidth", [size], *arguments)[0].mean


@dataclass(frozen=True)
class Bench:
    """What a case is given for one round."""

    run: Programs
    few: int
    many: int
    quick: bool
    round: int = 1
