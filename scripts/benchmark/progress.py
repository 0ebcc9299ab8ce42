"""The rows for programs that do not only poll: datperf's rhythms, each beside its control."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from figures import Figure
from processes import started
from programs import Bench, Delay

# A rhythm runs this many times as long as a steady measurement, since it gives fewer samples.
LENGTH_FACTOR = 3
# Polled round trips before a pause. Either count takes a few milliseconds on its link.
EXCHANGES = {"shm": 3000, "tcp": 300}
BUSY_LOOP = "while :; do :; done"
# The names of the controls in the table, by their kinds in limits.cpp.
CONTROLS = {
    "vm-write": "call",
    "wake": "wake",
    "woken": "woken socket",
    "woken-ack": "woken socket with acknowledgements",
    "socket": "polled socket",
}


@dataclass(frozen=True)
class Target:
    """Dapple's `statistic` may be `factor` times the control's `control_statistic`."""

    statistic: str
    factor: float
    control_name: str
    control: Delay
    control_statistic: str = "p50"


def judged(label: str, ours: Delay, target: Target) -> Figure:
    name = f"{target.control_name} {target.control_statistic}"
    others = {
        f"its {statistic}": getattr(target.control, statistic)
        for statistic in (("p50", "p99") if target.control.supports_p99 else ("p50",))
        if statistic != target.control_statistic
    }
    return Figure(
        f"{label}: {target.statistic}",
        "µs",
        getattr(ours, target.statistic),
        target.factor,
        {name: getattr(target.control, target.control_statistic)},
        others,
        percentiles={"p50": ours.p50} | ({"p99": ours.p99} if ours.supports_p99 else {}),
    )


def control(bench: Bench, kind: str) -> tuple[str, Delay]:
    return CONTROLS[kind], bench.run.limit_delay(kind)


def delay_of(result: dict[str, Any]) -> Delay:
    mean, p50, p90, p99 = (result[f"{key}_us"] for key in ("mean", "median", "p90", "p99"))
    return Delay(mean, p50, p90, p99, result["highest_percentile"] >= 99)


def rhythm(bench: Bench, link: str, name: str, test: str, *arguments: object) -> list[Delay]:
    length = LENGTH_FACTOR * bench.run.milliseconds
    results = bench.run.datperf(link, "-R", name, "-t", test, "-T", length, *arguments)
    return [delay_of(result) for result in results]


def pacing(bench: Bench, link: str) -> Sequence[object]:
    """Each sample takes milliseconds, so these rhythms run for a count that gives a p99."""
    samples = 10 if bench.quick else max(100, bench.run.milliseconds)
    return "--exchanges", EXCHANGES[link], "--pause", 3000, "-n", samples


def woken_thread_target(bench: Bench, link: str) -> Target:
    """The target for a request that only the peer's progress thread can serve."""
    if link == "shm":
        return Target("p90", 2, *control(bench, "wake"))
    return Target("p90", 4, *control(bench, "woken"))


def reap_then_spin(link: str, bench: Bench) -> Iterator[Figure]:
    (ours,) = rhythm(bench, link, "reap-then-spin", "write")
    if link == "shm":
        targets = [
            Target("mean", 4, *control(bench, "vm-write")),
            Target("p99", 2, *control(bench, "wake")),
        ]
    else:
        targets = [Target("mean", 1.5, *control(bench, "woken-ack"), "mean")]
    return (judged(f"{link} reap then spin", ours, target) for target in targets)


def target_computes(link: str, bench: Bench) -> Iterator[Figure]:
    by_thread = woken_thread_target(bench, link)
    one_sided = Target("p90", 5, *control(bench, "vm-write")) if link == "shm" else by_thread
    for test in ("write", "read", "fetch-add", "send"):
        (ours,) = rhythm(bench, link, "target-computes", test, *pacing(bench, link))
        target = one_sided if test in ("write", "read") else by_thread
        yield judged(f"{link} {test}, the target computes", ours, target)


def post_then_compute(link: str, bench: Bench) -> Iterator[Figure]:
    """A burst is timed from its start, so N messages sent alone would take N times one's delay."""
    alone, *bursts = (
        rhythm(bench, link, "post-then-compute", "write", *pacing(bench, link), "--burst", count)[
            -1
        ]
        for count in (1, 2, 8)
    )
    for count, last in zip((2, 8), bursts):
        label = f"{link} post then compute, the last of {count} writes"
        yield judged(label, last, Target("p50", count, "one write alone", alone))


def bursts(link: str, bench: Bench) -> Iterator[Figure]:
    for test in ("write", "send"):
        (steady,), (paused,) = (
            rhythm(bench, link, "bursts", test, "--pause", pause) for pause in (0, 1500)
        )
        label = f"{link} {test}, bursts with pauses of 1500 µs"
        yield judged(label, paused, Target("p50", 1.2, "no pause", steady))


def spin_on_memory(link: str, bench: Bench) -> Iterator[Figure]:
    if link == "shm":
        targets = [
            Target("p50", 2, *control(bench, "vm-write")),
            Target("p99", 2, *control(bench, "wake")),
        ]
    else:
        woken = control(bench, "woken")
        targets = [Target("p50", 1.4, *woken), Target("p99", 3, *woken)]
    for test in ("send", "write"):
        (ours,) = rhythm(bench, link, "spin-on-memory", test)
        yield from (judged(f"{link} {test}, spin on memory", ours, target) for target in targets)


@contextlib.contextmanager
def nice_job_on_each(cpus: Sequence[int]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for cpu in cpus:
            stack.enter_context(started(["nice", "-n", 10, "sh", "-c", BUSY_LOOP], [cpu]))
        yield


def beside_nice_jobs(bench: Bench) -> Iterator[Figure]:
    with nice_job_on_each(bench.run.cpus):
        (ours,) = rhythm(bench, "tcp", "bursts", "send", "--pause", 0)
        target = Target("p99", 2, *control(bench, "socket"), "p99")
    yield judged("tcp ping-pong beside a nice-10 job on each CPU", ours, target)


def polled_stream(bench: Bench) -> Iterator[Figure]:
    (ours,) = rhythm(bench, "tcp", "polled-stream", "send")
    name, socket = control(bench, "socket")
    yield Figure(
        "tcp send rate, 8 B, one poll after each post",
        "M/s",
        1 / ours.mean,
        1,
        context={f"{name}, one at a time": 1 / socket.mean},
        percentiles={"p50": 1 / ours.p50, "p99": 1 / ours.p99},
    )


def random_mix(link: str, bench: Bench) -> Iterator[Figure]:
    """Each round has its own seed. A phase lasts 9 ms on average, so the run is a long one."""
    target = woken_thread_target(bench, link)
    length = max(1000, 10 * bench.run.milliseconds)
    for result in bench.run.datperf(link, "-R", "random-mix", "--seed", bench.round, "-T", length):
        label = f"{link} random mix, {result['test']} {result['delay']}"
        yield judged(label, delay_of(result), target)
