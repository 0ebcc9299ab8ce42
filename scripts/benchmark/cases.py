"""The rows of the table. Each function runs one round: Dapple and its rivals, back to back."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import progress
from figures import Figure, size_name
from instructions import soft_instructions
from programs import Bench, Failure, Programs, datperf_results, output_of, ucx_speeds
from verbs import verbs_costs

KIB, MIB = 1 << 10, 1 << 20
ALLOCATOR = ("-M", "allocator")
BULK_LIMITS = {"shm": {"memcpy": "memcpy", "bare ring": "ring"}, "tcp": {"raw socket": "stream"}}
# At ten times the count, each object may cost this much more and the whole still be called linear.
LINEAR = 1.5


def gigabytes(size: int, microseconds: float) -> float:
    return size / microseconds / 1000


def ucx_messages(run: Programs, link: str, kind: str, size: int, *flags: str) -> float:
    """UCX's better figure, of active messages and tagged ones."""
    speeds = [run.ucx(link, f"{test}_{kind}", [size], *flags)[0] for test in ("ucp_am", "tag")]
    return min(speed.median if kind == "lat" else speed.mean for speed in speeds)


def send_latency(link: str, bench: Bench) -> Iterator[Figure]:
    run, label = bench.run, f"{link} send, 8 B, one way"
    ours = run.dapple(link, "send", "latency", [8])[0].median
    ucx = {"UCX": ucx_messages(run, link, "lat", 8)}
    libfabric = {"libfabric": run.libfabric(link, 8)}
    if link == "shm":
        yield Figure(label, "µs", ours, 0.7, ucx, libfabric | {"a cache line": run.limit("line")})
    else:
        yield Figure(label, "µs", ours, 1.1, {"raw socket": run.limit("socket")}, ucx | libfabric)


def send_rate(link: str, target: float, bench: Bench) -> Iterator[Figure]:
    ours = bench.run.dapple(link, "send", "bandwidth", [8])[0].mean
    ucx = ucx_messages(bench.run, link, "bw", 8)
    yield Figure(f"{link} send rate, 8 B", "M/s", 1 / ours, target, {"UCX": 1 / ucx})


def bandwidth(link: str, size: int, target: float, bench: Bench) -> Iterator[Figure]:
    """ucx_perftest puts only into memory that UCX allocated, so writes meet its messages too."""
    run = bench.run
    rivals = {"UCX": gigabytes(size, ucx_messages(run, link, "bw", size))}
    limits = BULK_LIMITS[link] if size == MIB else {}
    context = {name: gigabytes(MIB, run.limit(kind)) for name, kind in limits.items()}
    for test in ("send", "write"):
        ours = gigabytes(size, run.dapple(link, test, "bandwidth", [size])[0].mean)
        yield Figure(f"{link} {test}, {size_name(size)}", "GB/s", ours, target, rivals, context)


def passive_write(bench: Bench) -> Iterator[Figure]:
    ours = bench.run.dapple("shm", "write", "latency", [8], "-w", "passive")[0].median
    limit = {"process_vm_writev": bench.run.limit("vm-write")}
    yield Figure("shm write, 8 B, target only spins on memory", "µs", ours, 1.25, limit)


def allocator(bench: Bench) -> Iterator[Figure]:
    run = bench.run
    for test, rival in (("write", "ucp_put_lat"), ("fetch-add", "ucp_fadd")):
        ours = run.dapple("shm", test, "latency", [8], *ALLOCATOR)[0].median
        ucx = run.ucx("shm", rival, [8])[0].median
        yield Figure(f"allocator memory: {test}, 8 B", "µs", ours, 1, {"UCX": ucx})
    ours = gigabytes(MIB, run.dapple("shm", "write", "bandwidth", [MIB], *ALLOCATOR)[0].mean)
    ucx = gigabytes(MIB, run.ucx("shm", "ucp_put_bw", [MIB])[0].mean)
    yield Figure("allocator memory: write, 1 MiB", "GB/s", ours, 1, {"UCX": ucx})


def blocking(bench: Bench) -> Iterator[Figure]:
    for link in ("shm", "tcp"):
        ours = bench.run.dapple(link, "send", "latency", [8], "-w", "block")[0].median
        # Sleeping is far slower than the count for a polling run assumes.
        shorter = replace(bench.run, milliseconds=bench.run.milliseconds // 4 + 1)
        ucx = ucx_messages(shorter, link, "lat", 8, "-I", "-E", "sleep")
        yield Figure(f"{link} blocking wait, 8 B, one way", "µs", ours, 1, {"UCX asleep": ucx})


def idle_connections(bench: Bench) -> Iterator[Figure]:
    alone, among = (
        bench.run.dapple("shm", "send", "latency", [8], "-c", count)[0].median
        for count in (0, bench.few)
    )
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


def crowded(bench: Bench) -> Iterator[Figure]:
    """Four polling pairs share the two CPUs. The figure is the mean of the pairs' means."""
    run, pairs = bench.run, range(4)
    arguments = ("-t", "send", "-m", "latency", "-b", 8, "-T", 5 * run.milliseconds)
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(run.start_datperf("shm", *arguments)) for _ in pairs]
        ours = [datperf_results(output_of(process, "datperf"))[0]["mean_us"] for process in started]

    rivals = {} if run.dapple_only else {"UCX": crowded_ucx(run, pairs)}
    label = "shm send, 8 B, one way, 8 polling processes on 2 CPUs"
    yield Figure(label, "µs", statistics.mean(ours), 1, rivals)


def crowded_ucx(run: Programs, pairs: range) -> float:
    # No count suits a program that may slow down ten thousand times, so UCX runs until stopped,
    # and reports every second. A pair's first report may be from before the others had started.
    endless = ("-t", "ucp_am_lat", "-n", 1 << 40, "-w", 1)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(run.ucx_pair("shm", endless, pinned=False)) for _ in pairs]
        time.sleep(3.5)
        for client in clients:
            client.kill()
        reports = [ucx_speeds(client.communicate()[0]) for client in clients]
    if not all(reports):
        raise Failure("a crowded ucx_perftest reported nothing")
    return statistics.mean(report[-1].mean for report in reports)


def sweep(link: str, on_allocator: bool, bench: Bench) -> Iterator[Figure]:
    """By means throughout, since fi_pingpong gives no median."""
    run = replace(bench.run, milliseconds=bench.run.milliseconds // 4 + 1)
    sizes = bench.sweep_sizes
    name = "allocator write" if on_allocator else f"{link} send"
    for measure, kind in (("latency", "lat"), ("bandwidth", "bw")):
        if on_allocator:
            ours = run.dapple(link, "write", measure, sizes, *ALLOCATOR)
            ucx = [run.ucx(link, f"ucp_put_{kind}", sizes)]
        else:
            ours = run.dapple(link, "send", measure, sizes)
            ucx = [run.ucx(link, f"{test}_{kind}", sizes) for test in ("ucp_am", "tag")]
        for size, mine, *theirs in zip(sizes, ours, *ucx):
            best, label = min(speed.mean for speed in theirs), f"{name} {measure}"
            if measure == "bandwidth":
                rivals = {"UCX": gigabytes(size, best)}
                yield Figure(label, "GB/s", gigabytes(size, mine.mean), 0.95, rivals, size=size)
            else:
                rivals = {} if on_allocator else {"libfabric": run.libfabric(link, size)}
                yield Figure(label, "µs", mine.mean, 1.05, {"UCX": best} | rivals, size=size)


def verbs(bench: Bench) -> Iterator[Figure]:
    yield from verbs_costs(bench.run, bench.few)


def beside_faults(link: str, bench: Bench) -> Iterator[Figure]:
    """Other clients of the same server are stopped, frozen, killed and evicted at random."""
    calm, faulty = bench.run.p99_beside_faults(link, 20 if bench.quick else 300)
    label = f"{link} healthy clients beside failing ones: p99"
    yield Figure(label, "µs", faulty, 3, {"no faults": calm})


@dataclass(frozen=True)
class Case:
    measure: Callable[[Bench], Iterator[Figure]]
    most_rounds: int = 1000  # the long and the repeatable run fewer
    steady_state: bool = True  # --against runs these unless it is given names


def on_both_links(name: str, measure: Callable[[str, Bench], Iterator[Figure]]) -> dict[str, Case]:
    return {f"progress-{name}-{link}": rhythm(partial(measure, link)) for link in ("shm", "tcp")}


def rhythm(measure: Callable[[Bench], Iterator[Figure]]) -> Case:
    return Case(measure, 3, steady_state=False)


CASES = {
    "shm-latency": Case(partial(send_latency, "shm")),
    "shm-rate": Case(partial(send_rate, "shm", 2)),
    "shm-64k": Case(partial(bandwidth, "shm", 64 * KIB, 2)),
    "shm-1m": Case(partial(bandwidth, "shm", MIB, 1.5)),
    "passive": Case(passive_write),
    "allocator": Case(allocator),
    "tcp-latency": Case(partial(send_latency, "tcp")),
    "tcp-rate": Case(partial(send_rate, "tcp", 5)),
    "tcp-1m": Case(partial(bandwidth, "tcp", MIB, 1.15)),
    "blocking": Case(blocking),
    "verbs": Case(verbs, 1, steady_state=False),
    "instructions": Case(soft_instructions, 1),
    "idle-connections": Case(idle_connections),
    "idle-cost": Case(idle_cost, 1),
    "growth": Case(growth, 3),
    "crowded": Case(crowded, 5),
    **on_both_links("reap", progress.reap_then_spin),
    **on_both_links("target", progress.target_computes),
    "progress-post-tcp": rhythm(partial(progress.post_then_compute, "tcp")),
    **on_both_links("bursts", progress.bursts),
    **on_both_links("spin", progress.spin_on_memory),
    "progress-nice-tcp": rhythm(progress.beside_nice_jobs),
    "progress-stream-tcp": rhythm(progress.polled_stream),
    **on_both_links("mix", progress.random_mix),
    "faults-shm": Case(partial(beside_faults, "shm"), 3, steady_state=False),
    "faults-tcp": Case(partial(beside_faults, "tcp"), 3, steady_state=False),
    "sweep-shm": Case(partial(sweep, "shm", False), 3, steady_state=False),
    "sweep-allocator": Case(partial(sweep, "shm", True), 3, steady_state=False),
    "sweep-tcp": Case(partial(sweep, "tcp", False), 3, steady_state=False),
}
