"""The rows for many connections, objects and processes."""

import contextlib
import math
import statistics
from collections.abc import Iterator

from figures import KIB, Figure
from processes import output_of
from programs import Bench, datperf_results

# At ten times the count, each object may cost this much more and the whole still be called linear.
LINEAR = 1.5


def idle_connections(bench: Bench) -> Iterator[Figure]:
    alone, among = (bench.run.latency("shm", "send", 8, "-c", count) for count in (0, bench.few))
    label = f"shm latency with {bench.few} idle connections on the EVD"
    yield Figure(label, "µs", among, 1.2, {"with none": alone})


def idle_cost(bench: Bench) -> Iterator[Figure]:
    milliseconds = 100 if bench.quick else 2000
    for link, most in (("shm", 32), ("tcp", 8)):
        arguments = ("-c", bench.few, "--idle", milliseconds, "-t", "send", "-b", 8, "-n", 100)
        cost, *_, idle = bench.run.datperf(link, *arguments)
        label = f"{link} memory per idle connection, at {bench.few}"
        yield Figure(label, "KiB", cost["resident_bytes_each"] / KIB, most)
        yield Figure(f"{link} idle for {milliseconds} ms", "wake-ups", idle["wakeups"], 0)


def growth(bench: Bench) -> Iterator[Figure]:
    for name, link, flags in (
        ("shm connection", "shm", ("--idle", 1, "-c")),
        ("tcp connection", "tcp", ("--idle", 1, "-c")),
        ("LMR", "shm", ("--regions",)),
        ("queue entry", "shm", ("--depth",)),
    ):
        few, many = (bench.run.datperf(link, *flags, n)[0] for n in (bench.few, bench.many))
        for what, key, unit in (("time", "us_each", "µs"), ("memory", "resident_bytes_each", "B")):
            label = f"{what} per {name}, at {bench.many}"
            yield Figure(label, unit, many[key], LINEAR, {f"at {bench.few}": few[key]})


def all_to_all(bench: Bench) -> Iterator[Figure]:
    processes = 8 if bench.quick else 64
    (total,) = bench.run.numbers_from("crowd", "all-to-all", "dapl-shm", processes)
    label = f"shared memory for each busy pair, {processes} processes all to all"
    yield Figure(label, "KiB", total / math.comb(processes, 2) / KIB, 256)


def crowded(bench: Bench) -> Iterator[Figure]:
    """Four polling pairs share the two CPUs. The figure is the mean of the pairs' means."""
    run, pairs = bench.run, 4
    flags = f"--json -P dapl-shm -t send -m latency -b 8 -T {5 * run.milliseconds}".split()
    with contextlib.ExitStack() as stack:
        started = [
            stack.enter_context(run.start("dtest/datperf/datperf", *flags)) for _ in range(pairs)
        ]
        ours = [datperf_results(output_of(process, "datperf"))[0]["mean_us"] for process in started]
    label = "shm send, 8 B, one way, 8 polling processes on 2 CPUs"
    yield Figure(label, "µs", statistics.mean(ours), 1, run.peers.crowded_ucx(pairs))


def beside_faults(link: str, bench: Bench) -> Iterator[Figure]:
    """Other clients of the same server are stopped, frozen, killed and evicted at random."""
    calm, faulty = bench.run.p99_beside_faults(link, 20 if bench.quick else 300)
    label = f"{link} healthy clients beside failing ones: p99"
    yield Figure(label, "µs", faulty, 3, {"no faults": calm})
