"""The rows for the flow link on rails that are slow, lossy, cut or shared."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from figures import KIB, MIB, Figure, rate
from hosts import RAILS, Hosts
from processes import Failure, await_condition, output_of
from programs import Bench, Programs, datperf_results

GIGABIT = 1000  # in megabits a second, as every rate here


def microseconds_for(size: int, megabits: float) -> float:
    return 8 * size / megabits


def on_rails(run: Programs, *megabits: int) -> Programs:
    """Uses one rail for each rate."""
    for rail, limit in zip(RAILS, megabits):
        run.hosts.limit_rate(rail, limit)
    return replace(run, hosts=replace(run.hosts, rails=RAILS[: len(megabits)]))


def two_rails(bench: Bench) -> Iterator[Figure]:
    count = max(10, bench.run.milliseconds // 2)
    run = on_rails(bench.run, GIGABIT, GIGABIT)
    ours = run.stream("flow", "send", MIB, "-n", count)
    ucx = replace(run.peers, count=count).ucx(["tag_bw"], MIB, "mean")
    yield rate("flow send, 1 MiB, two rails of 1 Gbit/s", MIB, ours, 1, ucx)

    unequal = (GIGABIT, GIGABIT // 4)
    ours = on_rails(bench.run, *unequal).stream("flow", "send", MIB, "-n", count)
    limit = {"their sum": microseconds_for(MIB, sum(unequal))}
    yield rate("flow send, 1 MiB, rails of 1 and 0.25 Gbit/s", MIB, ours, 0.9, limit)


def loss(bench: Bench) -> Iterator[Figure]:
    """fi_pingpong gives only a ping-pong's mean, so all run that, and the p99 meets only TCP's."""
    run = on_rails(bench.run, GIGABIT)
    run.hosts.lose(RAILS[0], 1)

    count = max(4, run.milliseconds // 10)
    ours, tcp = (
        run.dapple(link, "send", "latency", [MIB], "-n", count)[0].mean for link in ("flow", "tcp")
    )
    rivals = {"dapl-tcp": tcp} | replace(run.peers, count=count).libfabric("flow", MIB)
    yield rate("flow ping-pong, 1 MiB, 1% loss on 1 Gbit/s", MIB, ours, 1, rivals)

    # One round trip in fifty meets a loss, so the p99 needs some hundreds.
    count = 100 if bench.quick else max(500, 2 * run.milliseconds)
    flags = ("-t", "send", "-m", "latency", "-b", 8, "-n", count)
    (mine,), (control,) = (run.datperf(link, *flags) for link in ("flow", "tcp"))
    rxd = replace(run.peers, count=count).libfabric("flow", 8)
    label = "flow send, 8 B, one way, 1% loss"
    yield Figure(f"{label}: p99", "µs", mine["p99_us"], 1, {"dapl-tcp": control["p99_us"]})
    rivals = {"dapl-tcp": control["mean_us"]} | rxd
    yield Figure(f"{label}: mean", "µs", mine["mean_us"], 1, rivals)


def cut(words: str, fault: Callable[[Hosts, str], None], bench: Bench) -> Iterator[Figure]:
    """The rail that was dialled fails a third of the way through a stream of Writes."""
    run = on_rails(bench.run, GIGABIT, GIGABIT)
    size, count = 64 * KIB, max(1500, 10 * run.milliseconds)

    def part_sent() -> float:
        return sum(map(run.hosts.client.bytes_sent, RAILS)) / (size * count)

    flags = ("-t", "write", "-m", "gaps", "-b", size, "-W", 16, "-n", count)
    with run.start_datperf("flow", *flags) as client:
        await_condition(client, "datperf", "start its stream", lambda: part_sent() > 1 / 3)
        fault(run.hosts, RAILS[0])
        if part_sent() > 1:
            raise Failure("the stream was over before the rail had failed")
        (result,) = datperf_results(output_of(client, "datperf"))
    label = f"flow, one of two rails {words}: the longest gap between completions"
    yield Figure(
        label,
        "ms",
        result["max_us"] / 1000,
        20,
        context={"the median gap": result["median_us"] / 1000},
    )


def incast(bench: Bench) -> Iterator[Figure]:
    run, senders = on_rails(bench.run, GIGABIT), 32
    arguments = (senders, max(500, 10 * run.milliseconds), run.hosts.server.proc / "ns/net")
    ours, tcp = (
        [
            speed / 1e6
            for speed in run.numbers_from("crowd", "incast", run.hosts.ia(link), *arguments)
        ]
        for link in ("flow", "tcp")
    )
    label, limit = f"flow, {senders} senders into 1 Gbit/s", GIGABIT / 8
    yield Figure(
        f"{label}: all", "MB/s", sum(ours), 0.85, {"its rate": limit}, {"dapl-tcp": sum(tcp)}
    )
    share = {"its share": limit / senders}
    yield Figure(f"{label}: the slowest", "MB/s", min(ours), 0.5, share, {"dapl-tcp": min(tcp)})
