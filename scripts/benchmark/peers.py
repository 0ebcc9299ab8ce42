"""UCX and libfabric. Every build that was found runs, and the best one's figure counts."""

import contextlib
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hosts import Hosts, free_port
from processes import Failure, Process, output_of, started

# Microseconds for one message, by the name of the peer or limit that took them.
Times = dict[str, float]

# fi_pingpong's provider and kind of endpoint for each link.
FABRICS = {"shm": ("shm", "rdm"), "tcp": ("tcp", "msg"), "flow": ("udp;ofi_rxd", "rdm")}


@dataclass(frozen=True)
class Build:
    name: str  # with its version
    command: Sequence[str]


def build_name(library: str, command: Sequence[str], pattern: str) -> str:
    with started(command, sorted(os.sched_getaffinity(0))) as process:
        version = re.search(pattern, output_of(process, " ".join(command)))
    if version is None:
        raise Failure(f"{' '.join(command)} gave no version")
    return f"{library} {version[1]}"


def find_ucx(prefix: Path | None) -> list[Build]:
    """The one on the PATH, and the one installed under `prefix`."""
    return [
        Build(
            build_name("UCX", [f"{at}ucx_info", "-v"], r"ersion:? (\d\S*)"), [f"{at}ucx_perftest"]
        )
        for at in ["", *([f"{prefix}/bin/"] if prefix else [])]
    ]


def find_libfabric(prefix: Path | None) -> list[Build]:
    """conda-forge's package has no programs, so the system's run on its library."""
    environments: list[list[str]] = [[]]
    if prefix:
        environments.append(["env", f"LD_LIBRARY_PATH={prefix}/lib"])
    return [
        Build(
            build_name("libfabric", [*env, "fi_info", "--version"], r"libfabric: (\S+)"),
            [*env, "fi_pingpong"],
        )
        for env in environments
    ]


def best(times: Sequence[tuple[str, float]]) -> Times:
    return dict(sorted(times, key=lambda named: named[1])[:1])


@dataclass(frozen=True)
class Speed:
    """Microseconds for one message: one way in a ping-pong, and between two in a stream."""

    mean: float
    median: float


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
class Peers:
    ucx_builds: Sequence[Build]
    libfabric_builds: Sequence[Build]
    hosts: Hosts
    cpus: tuple[int, int]
    milliseconds: int  # for one measurement
    count: int | None = None  # of messages, in place of that

    def iterations(self, streaming: bool, size: int) -> int:
        """The peers take a count, not a time. A rough guess of their speed is enough for that."""
        overhead, bytes_per_microsecond = (8.0, 2500) if self.hosts.apart else (0.1, 8000)
        each = overhead + size / bytes_per_microsecond
        fitting = int(self.milliseconds * 1000 / (each if streaming else 2.5 * each))
        return self.count or max(4, fitting)

    @contextlib.contextmanager
    def ucx_pair(
        self, build: Build, arguments: Sequence[object], pinned: bool = True
    ) -> Iterator[Process]:
        """It runs on TCP between two hosts, and on shared memory within one."""
        hosts, port = self.hosts, free_port()
        settings = {"UCX_TLS": "sm"}
        if hosts.apart:
            settings = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": ",".join(hosts.rails)}
        command = [*build.command, "-p", port, "-v", *arguments]
        cpus = (self.cpus[:1], self.cpus[1:]) if pinned else (self.cpus, self.cpus)
        with started([*hosts.server.prefix, *command], cpus[1], **settings) as server:
            hosts.server.await_listener(server, build.name, port)
            client_command = [*hosts.client.prefix, *command, hosts.server_address()]
            with started(client_command, cpus[0], **settings) as client:
                yield client
                # Over TCP, an old server may crash or hang once its client has the results.
                if pinned and not hosts.apart:
                    output_of(server, f"{build.name}'s server")

    def ucx_batch(
        self, build: Build, tests: Sequence[str], size: int, flags: Sequence[str]
    ) -> list[Speed]:
        with tempfile.NamedTemporaryFile("w") as batch:
            for test in tests:
                count = self.iterations(not test.endswith("_lat"), size)
                print(f"case -t {test} -s {size} -n {count} -w {count // 10 + 1}", file=batch)
            batch.flush()
            with self.ucx_pair(build, ["-f", "-b", batch.name, *flags]) as client:
                text = output_of(client, build.name)
        if len(speeds := ucx_speeds(text)) != len(tests):
            raise Failure(f"{build.name} gave {len(speeds)} of {len(tests)} results: {text[-200:]}")
        return speeds

    def ucx(self, tests: Sequence[str], size: int, statistic: str, *flags: str) -> Times:
        """The best `statistic` of any build in any of ucx_perftest's `tests`."""
        return best(
            [
                (build.name, getattr(speed, statistic))
                for build in self.ucx_builds
                for speed in self.ucx_batch(build, tests, size, flags)
            ]
        )

    def ucx_latency(self, size: int, *flags: str) -> Times:
        return self.ucx(["ucp_am_lat", "tag_lat"], size, "median", *flags)

    def ucx_stream(self, size: int) -> Times:
        return self.ucx(["ucp_am_bw", "tag_bw"], size, "mean")

    def crowded_ucx(self, pairs: int) -> Times:
        return best([(build.name, self.crowded_mean(build, pairs)) for build in self.ucx_builds])

    def crowded_mean(self, build: Build, pairs: int) -> float:
        # No count suits a program that may slow down ten thousand times, so UCX runs until stopped,
        # and reports every second. A pair's first report may be from before the others had started.
        endless = ("-t", "ucp_am_lat", "-n", 1 << 40, "-w", 1)
        with contextlib.ExitStack() as stack:
            clients = [
                stack.enter_context(self.ucx_pair(build, endless, pinned=False))
                for _ in range(pairs)
            ]
            time.sleep(3.5)
            for client in clients:
                client.kill()
            reports = [ucx_speeds(client.communicate()[0]) for client in clients]
        if not all(reports):
            raise Failure(f"a crowded {build.name} reported nothing")
        return statistics.mean(report[-1].mean for report in reports)

    def libfabric(self, link: str, size: int) -> Times:
        """The mean of a ping-pong: fi_pingpong gives nothing else.

        The rxd provider, which is the flow link's peer, may hang after a loss. Such a build is
        logged, and left out.
        """
        times = []
        for build in self.libfabric_builds:
            try:
                times.append((build.name, self.fi_pingpong(build, link, size)))
            except Failure as failure:
                if link != "flow":
                    raise
                print(f"left out: {failure}", file=sys.stderr)
        return best(times)

    def fi_pingpong(self, build: Build, link: str, size: int) -> float:
        hosts, port = self.hosts, free_port()
        provider, endpoint = FABRICS[link]
        count = self.iterations(False, size)
        rail = hosts.rails[0]
        choice = {
            "FI_PROVIDER": provider.replace(";", ","),  # Loading the others takes time.
            "FI_TCP_IFACE": rail,
            "FI_UDP_IFACE": rail,
        }
        command = [*build.command, "-p", provider, "-e", endpoint, "-S", size, "-I", count]
        server_command = [*hosts.server.prefix, *command, "-B", port]
        client_command = [*hosts.client.prefix, *command, "-P", port, hosts.server_address()]
        with started(server_command, self.cpus[1:], **choice) as server:
            hosts.server.await_listener(server, build.name, port)
            with started(client_command, self.cpus[:1], **choice) as client:
                text = output_of(client, build.name)
            # Killed, it would leave a file in /dev/shm. Over a lossy network it may never end.
            if not hosts.apart:
                output_of(server, f"{build.name}'s server")
        return float(text.split()[-2])
