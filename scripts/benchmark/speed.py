"""The rows for two processes that do nothing but communicate, on shared memory and TCP."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from figures import KIB, MIB, Figure, rate, size_name
from programs import Bench, Programs

ALLOCATOR = ("-M", "allocator")
# The names of the limits on 1 MiB, and their kinds in limits.cpp.
BULK_LIMITS = {
    "shm": {"memcpy": "memcpy", "bare ring": "ring"},
    "tcp": {"bare socket": "stream", "with splice": "splice"},
    "flow": {"segmented UDP": "segments"},
}
BUSY_CONNECTIONS = 64


def shorter(run: Programs, divisor: int) -> Programs:
    return replace(run, milliseconds=run.milliseconds // divisor + 1)


def consumers(
    target: float, plain_target: float | None
) -> list[tuple[str, Sequence[str], float | None]]:
    """The words for the label, datperf's flags and the target of each kind of consumer."""
    return [("", (), target), (", plain consumer", ("--plain",), plain_target)]


def shm_latency(bench: Bench) -> Iterator[Figure]:
    run = bench.run
    ucx = run.peers.ucx_latency(8)
    context = run.peers.libfabric("shm", 8)
    for words, flags, target in consumers(0.8, 1.2):
        ours = run.latency("shm", "send", 8, *flags)
        yield Figure(f"shm send, 8 B, one way{words}", "µs", ours, target, ucx, context)


def network_latency(link: str, limit: str, target: float, bench: Bench) -> Iterator[Figure]:
    run = bench.run
    context = run.peers.ucx_latency(8) | run.peers.libfabric(link, 8)
    socket = {"bare socket": run.limit(limit)}
    for words, flags, bound in consumers(target, None):
        ours = run.latency(link, "send", 8, *flags)
        yield Figure(f"{link} send, 8 B, one way{words}", "µs", ours, bound, socket, context)


def send_rate(
    link: str, target: float, plain_target: float | None, bench: Bench
) -> Iterator[Figure]:
    ucx = bench.run.peers.ucx_stream(8)
    for words, flags, bound in consumers(target, plain_target):
        ours = bench.run.stream(link, "send", 8, *flags)
        yield rate(f"{link} send rate, 8 B{words}", None, ours, bound, ucx)


def page_latency(bench: Bench) -> Iterator[Figure]:
    """UCX's active messages leave a payload of this size unread, and its tagged ones deliver it."""
    ucx = bench.run.peers.ucx(["tag_lat"], 4 * KIB, "median")
    ours = bench.run.latency("shm", "send", 4 * KIB)
    yield Figure("shm send, 4 KiB, one way, beside tagged messages", "µs", ours, 0.9, ucx)


def bandwidth(
    link: str, size: int, send_target: float, write_target: float, bench: Bench
) -> Iterator[Figure]:
    """ucx_perftest puts only into memory that UCX allocated, so writes meet its messages too."""
    run = bench.run
    limits = BULK_LIMITS[link] if size == MIB else {}
    context = {name: run.limit_delay(kind).mean for name, kind in limits.items()}
    ucx = run.peers.ucx_stream(size)
    for test, target in ("send", send_target), ("write", write_target):
        ours = run.stream(link, test, size)
        yield rate(f"{link} {test}, {size_name(size)}", size, ours, target, ucx, context)


def touched(link: str, bench: Bench) -> Iterator[Figure]:
    """Neither peer's program can do this work, so there is no target."""
    sizes = [64 * KIB, MIB]
    ours = bench.run.dapple(link, "send", "bandwidth", sizes, "--touch")
    untouched = bench.run.dapple(link, "send", "bandwidth", sizes)
    for size, mine, control in zip(sizes, ours, untouched):
        label = f"{link} send, {size_name(size)}, every byte written and read"
        yield rate(label, size, mine.mean, None, {"untouched": control.mean})


def busy_server(link: str, bench: Bench) -> Iterator[Figure]:
    run, server = bench.run, f"{link} server with an SRQ and a CNO"
    control = {"its own receives and dat_evd_wait": run.latency(link, "send", 8, "-w", "block")}
    ours = run.latency(link, "send", 8, "-w", "block", "--busy", 1)
    yield Figure(f"{server}, 8 B, one way", "µs", ours, None, control)
    ours = run.stream(link, "send", 8, "--busy", BUSY_CONNECTIONS)
    yield rate(f"{server}, requests on {BUSY_CONNECTIONS} connections", None, ours, None)


def rendezvous(bench: Bench) -> Iterator[Figure]:
    """The last Send waits for the Write to complete, which takes an acknowledgement."""
    run = bench.run
    context = {"with no acknowledgement": run.limit("rendezvous")}
    socket = {"bare socket": run.limit("rendezvous-ack")}
    ours = run.latency("tcp", "rendezvous", 16 * KIB)
    yield Figure("tcp rendezvous, 16 KiB, one way", "µs", ours, 1.3, socket, context)


def passive_write(bench: Bench) -> Iterator[Figure]:
    ours = bench.run.latency("shm", "write", 8, "-w", "passive")
    limit = {"process_vm_writev": bench.run.limit("vm-write")}
    yield Figure("shm write, 8 B, target only spins on memory", "µs", ours, 1.15, limit)


def allocator(bench: Bench) -> Iterator[Figure]:
    run = bench.run
    for test, rival in ("write", "ucp_put_lat"), ("fetch-add", "ucp_fadd"):
        ours = run.latency("shm", test, 8, *ALLOCATOR)
        ucx = run.peers.ucx([rival], 8, "median")
        yield Figure(f"allocator memory: {test}, 8 B", "µs", ours, 1, ucx)
    ours = run.stream("shm", "write", MIB, *ALLOCATOR)
    ucx = run.peers.ucx(["ucp_put_bw"], MIB, "mean")
    yield rate("allocator memory: write, 1 MiB", MIB, ours, 1, ucx)


def blocking(link: str, bench: Bench) -> Iterator[Figure]:
    ours = bench.run.latency(link, "send", 8, "-w", "block")
    # Sleeping is far slower than the count for a polling run assumes.
    ucx = shorter(bench.run, 4).peers.ucx_latency(8, "-I", "-E", "sleep")
    yield Figure(f"{link} blocking wait, 8 B, one way", "µs", ours, 1, ucx)


def sweep_point(kind: str, measure: str, size: int, bench: Bench) -> Iterator[Figure]:
    """`kind` is a link or "allocator". It compares means, since fi_pingpong gives no median."""
    run = shorter(bench.run, 2)
    on_allocator = kind == "allocator"
    if on_allocator:
        label, rival, slack = f"allocator write {measure}", "ucp_put", 0.0
        (ours,) = run.dapple("shm", "write", measure, [size], *ALLOCATOR)
    else:
        label, rival, slack = f"{kind} send {measure}", "tag", 0.05
        (ours,) = run.dapple(kind, "send", measure, [size])
    if measure == "bandwidth":
        ucx = run.peers.ucx([f"{rival}_bw"], size, "mean")
        yield replace(rate(label, size, ours.mean, 1 - slack, ucx), size=size)
    else:
        ucx = run.peers.ucx([f"{rival}_lat"], size, "mean")
        libfabric = {} if on_allocator else run.peers.libfabric(kind, size)
        yield Figure(label, "µs", ours.mean, 1 + slack, ucx | libfabric, size=size)
