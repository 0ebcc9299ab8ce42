"""Every case, by name. Its function runs one round: Dapple and its rivals, back to back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import flows
import progress
import scale
import speed
from figures import KIB, MIB, Figure, size_name
from hosts import Hosts
from instructions import soft_instructions
from programs import Bench
from verbs import verbs_costs

Measure = Callable[[Bench], Iterator[Figure]]


@dataclass(frozen=True)
class Case:
    measure: Measure
    apart: bool = False  # It runs between two network namespaces, which are new for each run.
    long: bool = False  # By default it runs fewer rounds, and after the others have had theirs.
    timed: bool = True  # Otherwise it counts something, and one round is enough.
    steady_state: bool = True  # --against runs these unless it is given names.
    make_target: str = "bench-programs"


def network(measure: Measure) -> Case:
    return Case(measure, apart=True)


def extra(measure: Measure, apart: bool = False) -> Case:
    return Case(measure, apart, long=True, steady_state=False)


def flow(measure: Measure) -> Case:
    return extra(measure, apart=True)


def faults(link: str) -> Case:
    return replace(extra(partial(scale.beside_faults, link)), make_target="tests/isolation-tests")


def rhythms(name: str, measure: Callable[[str, Bench], Iterator[Figure]]) -> dict[str, Case]:
    return {f"progress-{name}-{link}": extra(partial(measure, link)) for link in ("shm", "tcp")}


CASES = {
    "shm-latency": Case(speed.shm_latency),
    "shm-rate": Case(partial(speed.send_rate, "shm", 1.6, 1.1)),
    "shm-4k": Case(speed.page_latency),
    "shm-64k": Case(partial(speed.bandwidth, "shm", 64 * KIB, 3, 3)),
    "shm-1m": Case(partial(speed.bandwidth, "shm", MIB, 1.5, 2)),
    "shm-touch": Case(partial(speed.touched, "shm")),
    "shm-busy": Case(partial(speed.busy_server, "shm")),
    "passive": Case(speed.passive_write),
    "allocator": Case(speed.allocator),
    "tcp-latency": network(partial(speed.network_latency, "tcp", "socket", 1.1)),
    "tcp-rate": network(partial(speed.send_rate, "tcp", 15, None)),
    "tcp-64k": network(partial(speed.bandwidth, "tcp", 64 * KIB, 1.25, 1.25)),
    "tcp-1m": network(partial(speed.bandwidth, "tcp", MIB, 1.15, 1.15)),
    "tcp-rendezvous": network(speed.rendezvous),
    "tcp-touch": network(partial(speed.touched, "tcp")),
    "tcp-busy": network(partial(speed.busy_server, "tcp")),
    "blocking-shm": Case(partial(speed.blocking, "shm")),
    "blocking-tcp": network(partial(speed.blocking, "tcp")),
    "flow-latency": flow(partial(speed.network_latency, "flow", "udp", 1.2)),
    "flow-rate": flow(partial(speed.send_rate, "flow", 15, None)),
    "flow-1m": flow(partial(speed.bandwidth, "flow", MIB, 1, 1)),
    "flow-rails": flow(flows.two_rails),
    "flow-loss": flow(flows.loss),
    "flow-cut-down": flow(partial(flows.cut, "goes down", Hosts.take_down)),
    "flow-cut-silent": flow(partial(flows.cut, "falls silent", Hosts.silence)),
    "flow-incast": flow(flows.incast),
    "verbs": Case(verbs_costs, timed=False, steady_state=False),
    "instructions": Case(soft_instructions, timed=False),
    "idle-connections": Case(scale.idle_connections),
    "idle-cost": Case(scale.idle_cost, timed=False),
    "all-to-all": Case(scale.all_to_all, timed=False, steady_state=False),
    "growth": Case(scale.growth, long=True),
    "crowded": Case(scale.crowded, long=True),
    **rhythms("reap", progress.reap_then_spin),
    **rhythms("target", progress.target_computes),
    "progress-post-tcp": extra(partial(progress.post_then_compute, "tcp")),
    **rhythms("bursts", progress.bursts),
    **rhythms("spin", progress.spin_on_memory),
    "progress-nice-tcp": extra(progress.beside_nice_jobs),
    "progress-stream-tcp": extra(progress.polled_stream),
    **rhythms("mix", progress.random_mix),
    "faults-shm": faults("shm"),
    "faults-tcp": faults("tcp"),
}

SWEEPS = {
    f"sweep-{kind}-{measure}": (kind, measure)
    for kind in ("shm", "allocator", "tcp")
    for measure in ("latency", "bandwidth")
}


def cases_named(name: str, sizes: Sequence[int]) -> dict[str, Case]:
    """Each size of a sweep is a case, since a cache line's time seldom holds for a whole sweep."""
    if name in CASES:
        return {name: CASES[name]}
    kind, measure = SWEEPS[name]
    point = partial(speed.sweep_point, kind, measure)
    return {f"{name} at {size_name(n)}": extra(partial(point, n), kind == "tcp") for n in sizes}
