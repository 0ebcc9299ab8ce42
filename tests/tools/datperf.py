#!/usr/bin/env -S python3 -B
"""datperf's modes, its two forms of output and its failures. No figure is judged for speed."""

import json
import math
import os
import socket
import time
from pathlib import Path

from harness import IAS, LISTENING, Program, main, on_each_ia, test

TESTS = ["send", "write", "write-imm", "read", "fetch-add", "compare-swap"]


def document(flags, status=0, **options):
    return json.loads(Program("datperf", "--json", *flags.split(), **options).ends(status).out)


@test(
    *on_each_ia(
        "poll", "block", "passive", "poll -M allocator", "passive -M allocator", "block -W 1"
    )
)
def every_test_gives_consistent_figures(ia, how):
    found = document(f"-P {ia} -t all -b 1,70001 -n 20 -W 4 -w {how}")
    assert (found["ia"], found["wait"], found["error"]) == (ia, how.split()[0], None)
    links = {"dapl-shm": "shm", "dapl-tcp": "tcp", "dapl-flow": "flow"}
    assert found["link"] == links.get(ia, "verbs")

    expected = []
    for name in TESTS:
        for measure in ("latency", "bandwidth"):
            impossible = (found["wait"] == "passive" and name in ("send", "write-imm")) or (
                (found["wait"], name, measure) == ("block", "write", "latency")
            )
            sizes = [None] if impossible else [8] if name in TESTS[4:] else [1, 70001]
            expected += [(name, measure, size) for size in sizes]
    assert [(r["test"], r["measure"], r.get("bytes")) for r in found["results"]] == expected

    for r in found["results"]:
        if "skipped" in r:
            continue
        assert r["iterations"] == 20
        if r["measure"] == "latency":
            assert 0 < r["median_us"] <= r["p99_us"] <= r["p99_9_us"], r
            # Of 20 samples, half are at least the median, and p99.9 is the largest.
            assert r["median_us"] / 2 <= r["mean_us"] <= r["p99_9_us"] * 1.001, r
        else:
            assert math.isclose(
                r["bytes_per_second"], r["messages_per_second"] * r["bytes"], rel_tol=1e-4
            )


@test(*on_each_ia())
def a_long_stream_is_paced(ia):
    results = document(f"-P {ia} -t send,write-imm -m bandwidth -b 8 -n 3001 -W 20 -w block")[
        "results"
    ]
    assert [r["iterations"] for r in results] == [3001, 3001]


@test()
def a_sweep_doubles_and_finds_its_own_counts():
    results = document(f"-P {IAS[0]} -t write -m bandwidth -b 3:50,1K -T 2")["results"]
    assert [r["bytes"] for r in results] == [3, 6, 12, 24, 48, 1024]
    assert all(r["iterations"] >= 4 for r in results)


@test(*on_each_ia())
def costs_are_reported(ia):
    results = document(f"-P {ia} -c 130 --regions 3000 --depth 4000 --idle 20")["results"]
    counts = [("connections", 130), ("regions", 3000), ("depth", 4000), ("idle", None)]
    assert [(r["test"], r.get("count")) for r in results] == counts
    assert all(r["us_each"] > 0 for r in results[:3])
    assert results[0]["resident_bytes_each"] > 0
    assert results[3]["ms"] == 20 and 0 <= results[3]["wakeups"] < 1000


@test()
def the_table_has_latency_and_bandwidth():
    Program("datperf", "-n", 5).ends(
        0,
        "IA dapl-soft, link shm",
        r"send +latency +8 +5 +\d+\.\d+ +- +-\n",
        r"write +bandwidth +1048576 +5( +\d+\.\d+){2}\n",
    )


@test((1, 0), (2, 1), (99, 1), (100, 2), (999, 2), (1000, 3))
def the_table_has_only_percentiles_with_enough_samples(samples, supported):
    flags = f"-P {IAS[0]} -t send -m latency -b 8 -w block -n {samples}"
    columns = r" +\d+\.\d+" * supported + " +-" * (3 - supported)
    Program("datperf", *flags.split()).ends(0, rf"latency +8 +{samples}{columns}\n")
    (found,) = document(flags)["results"]
    assert found["highest_percentile"] == [0, 50, 99, 99.9][supported]
    assert found["median_us"] <= found["p99_9_us"] <= found["max_us"]


@test()
def sizes_take_either_case():
    results = document(f"-P {IAS[0]} -t write -m bandwidth -b 4k,4K,1m -n 1")["results"]
    assert [r["bytes"] for r in results] == [4096, 4096, 1 << 20]


@test(("-V",), ("--version",))
def the_version_is_printed(flag):
    Program("datperf", flag).ends(0, r"^datperf \(Dapple\) \d+\.\d+")


def measured(results):
    return [(r["test"], r["measure"], r["bytes"]) for r in results if "skipped" not in r]


@test(*on_each_ia())
def a_plain_consumer_runs_every_test(ia):
    found = document(f"-P {ia} --plain -t all -b 8 -n 20 -W 8")
    assert found["plain"]
    assert measured(found["results"]) == [
        (name, measure, 8) for name in TESTS for measure in ("latency", "bandwidth")
    ]


@test(("latency",), ("bandwidth",))
def only_a_plain_consumer_signals_every_post(measure):
    flags = f"-P {IAS[0]} -t send -m {measure} -b 8 -n 20"
    assert document(f"{flags} --plain", spoil="suppressed")["error"] is None
    Program("datperf", *flags.split(), spoil="suppressed").ends(1, "dat_ep_post_send")


@test(*on_each_ia("-W 1", "-W 3 --plain", "-M allocator"))
def touched_messages_go_round_their_buffers(ia, flags):
    found = document(f"-P {ia} --touch -t all -b 1,70001 -n 60 -w block {flags}")
    assert found["touch"]
    assert measured(found["results"]) == [
        (name, measure, size)
        for name in ("send", "write-imm")
        for measure in ("latency", "bandwidth")
        for size in (1, 70001)
    ]


@test(("--touch -m latency",), ("--touch -m bandwidth",), ("--busy 3",), ("-t rendezvous",))
def every_style_checks_its_data(flags):
    spoil = "write" if "rendezvous" in flags else "send"
    run = Program("datperf", *f"-P {IAS[0]} -b 4K -n 5 {flags}".split(), spoil=spoil)
    run.ends(1, "byte 500 of 4096 is 0x02")


@test(*on_each_ia("1 -w block", "70 -w block", "5 -w poll"))
def a_server_answers_busy_connections(ia, flags):
    found = document(f"-P {ia} -t send,write -b 8,20000 -n 100 --busy {flags}")
    assert found["busy_connections"] == int(flags.split()[0])
    assert measured(found["results"]) == [
        ("send", measure, size) for measure in ("latency", "bandwidth") for size in (8, 20000)
    ]
    assert found["results"][0]["highest_percentile"] == 99  # Each request gave a sample.


@test(*on_each_ia("-w poll", "-w block -W 1"))
def a_rendezvous_has_a_latency(ia, flags):
    results = document(f"-P {ia} -t rendezvous -b 16K,1 -n 20 {flags}")["results"]
    assert measured(results) == [("rendezvous", "latency", size) for size in (16384, 1)]


@test(*on_each_ia())
def the_gaps_of_a_stream_add_up_to_its_time(ia):
    results = document(f"-P {ia} -t send,write,fetch-add -m gaps -b 4K -n 50 -W 4")["results"]
    assert measured(results) == [("write", "gaps", 4096), ("fetch-add", "gaps", 8)]
    for r in results[1:]:
        assert r["mean_us"] <= r["max_us"]
        assert math.isclose(r["mean_us"] * r["messages_per_second"], 1e6, rel_tol=1e-3)


@test(*on_each_ia())
def a_server_follows_its_client(ia):
    cpu = max(os.sched_getaffinity(0))
    server = Program("datperf", "-s", "-P", ia, "-p", 15900, "-C", cpu)
    server.says(LISTENING)
    assert os.sched_getaffinity(server.process.pid) == {cpu}
    results = document(f"-P {ia} -p 15900 -t read -b 100 -n 10 -w block localhost")["results"]
    assert [r["measure"] for r in results] == ["latency", "bandwidth"]
    server.ends(0)


@test()
def a_server_is_reached_over_ipv6():
    server = Program("datperf", "-s", "-P", "dapl-tcp:[::1]", "-p", 15901)
    server.says(LISTENING)
    results = document("-P dapl-tcp -p 15901 -t read -b 100 -n 10 -w block [::1]")["results"]
    assert [r["measure"] for r in results] == ["latency", "bandwidth"]
    server.ends(0)


@test(("send", "latency"), ("send", "bandwidth"), ("write", "latency"), ("write", "bandwidth"))
def a_spoilt_payload_fails_and_earlier_results_are_kept(name, measure):
    flags = f"--json -P {IAS[0]} -t {name} -m {measure} -b 8,4K -n 5"
    run = Program("datperf", *flags.split(), spoil=name).ends(
        1, f"{name}: byte 500 of 409. is 0x02"
    )
    found = json.loads(run.out)
    assert found["error"] and [r["bytes"] for r in found["results"]] == [8]


SEND_WRITE = ["send", "write"]
FOUR_OPS = [*SEND_WRITE, "read", "fetch-add"]
# Each rhythm's operations, the delays that it gives for each, and its samples in an iteration.
RHYTHMS = {
    "reap-then-spin": (["write"], ["one-way"], 1),
    "target-computes": (FOUR_OPS, ["completion"], 1),
    "post-then-compute": (SEND_WRITE, ["first", "last"], 1),
    "bursts": (SEND_WRITE, ["one-way"], 3),
    "spin-on-memory": (SEND_WRITE, ["one-way"], 1),
    "polled-stream": (SEND_WRITE, ["per-message"], 1),
}


def check_delay(r):
    assert r["measure"] == "delay" and r["mean_us"] > 0, r
    assert 0 < r["median_us"] <= r["p90_us"] <= r["p99_us"], r
    if r["samples"] < 100:  # p99 is then the largest sample
        assert r["median_us"] / 2 <= r["mean_us"] <= r["p99_us"] * 1.001, r


@test(*on_each_ia(*RHYTHMS))
def a_rhythm_gives_a_sample_for_each_iteration(ia, rhythm):
    """Twenty iterations of the stream go round the ring of receives."""
    ops, delays, samples = RHYTHMS[rhythm]
    results = document(f"-P {ia} -R {rhythm} -n 20 --exchanges 3 --pause 50")["results"]
    assert [(r["rhythm"], r["test"], r["delay"], r["samples"]) for r in results] == [
        (rhythm, op, delay, 20 * samples) for op in ops for delay in delays
    ]
    for r in results:
        check_delay(r)


@test(*on_each_ia(1, 8))
def the_last_of_a_burst_is_not_before_the_first(ia, burst):
    flags = f"-P {ia} -R post-then-compute -t write --burst {burst} -n 5 --exchanges 2"
    first, last = document(flags)["results"]
    assert all(first[key] <= last[key] for key in ("mean_us", "median_us", "p99_us"))


@test(("target-computes",), ("post-then-compute",), ("bursts",))
def a_pause_lasts_as_long_as_asked(rhythm):
    start = time.monotonic()
    document(f"-P {IAS[0]} -R {rhythm} -t write -n 3 --exchanges 1 --pause 200000")
    assert time.monotonic() - start >= 0.6


@test(*on_each_ia())
def the_random_mix_times_completions_and_arrivals(ia):
    results = document(f"-P {ia} -R random-mix -n 150 --seed 7")["results"]
    assert [r["test"] for r in results] == FOUR_OPS + SEND_WRITE
    for r, delay in zip(results, ["completion"] * 4 + ["arrival"] * 2):
        # Whether a side is looking when a message comes depends on the scheduler.
        if delay == "arrival" and "skipped" in r:
            continue
        assert r["delay"] == delay
        check_delay(r)
    assert any(r.get("delay") == "arrival" for r in results)


@test()
def rhythms_fill_their_time_and_print_a_table():
    Program("datperf", *"-R spin-on-memory,reap-then-spin -t send -T 20 -M allocator".split()).ends(
        0,
        r"spin-on-memory +send +one-way +\d+ +\d+\.\d+( +(\d+\.\d+|-)){3}\n",
        r"reap-then-spin +send +SKIPPED: this rhythm does not use it\n",
    )


@test(("send",), ("write",))
def a_rhythm_checks_its_data(op):
    flags = f"-P {IAS[0]} -R spin-on-memory -t {op} -n 5"
    Program("datperf", *flags.split(), spoil="word").ends(1, rf"{op} left \d+, not \d")


@test(("reap-then-spin",), ("random-mix",))
def a_rhythm_pins_every_thread_and_notices_a_killed_server(rhythm):
    client = Program("datperf", "-P", IAS[0], "-R", rhythm, "-T", 3_600_000)
    client.says("link")
    pid = client.process.pid
    server = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    cpus = sorted(os.sched_getaffinity(0))[:2]
    for process, cpu in (pid, cpus[0]), (server, cpus[-1]):
        threads = os.listdir(f"/proc/{process}/task")
        assert len(threads) > 1 and all(os.sched_getaffinity(int(t)) == {cpu} for t in threads)
    os.kill(server, 9)
    client.ends(1, "FAILED")


@test(*on_each_ia("send", "write -w passive", "read -w block", "send --busy 4"))
def a_killed_server_is_a_failure(ia, flags):
    endless = f"-b {','.join(['8'] * 50)} -n 10M"
    client = Program("datperf", *f"-P {ia} -m latency {endless} -t {flags}".split())
    client.says("link")
    pid = client.process.pid
    os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), 9)
    client.ends(1, "FAILED")


@test()
def a_missing_ia_stays_text_in_json():
    name = 'no"such\\ia'
    found = document(f"-P {name}", status=1)
    assert found["ia"] == name and "DAT_PROVIDER_NOT_FOUND" in found["error"]


@test()
def a_strange_client_is_refused():
    server = Program("datperf", "-s")
    server.says(LISTENING)
    with socket.create_connection(("127.0.0.1", 15829)) as peer:
        peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
        server.ends(1, "is it this version of datperf")


@test(
    ("-t sned", 'one of send, write, .*not "sned"'),
    ("-t send,", 'not ""'),
    ("-b 2G", "from 1 to 1073741824"),
    ("-b 64:8", "from 64 to"),
    ("-n 0", "--iterations takes"),
    ("-w", "needs a value"),
    ("-C 0", "two CPUs"),
    ("-R waltz", 'one of reap-then-spin, .*not "waltz"'),
    ("-R bursts host", "takes no HOST"),
    ("-R bursts -b 64", "--size does not go with --rhythm"),
    ("-R post-then-compute --burst 9", "from 1 to 8"),
    ("--seed 3", "--seed needs --rhythm"),
    ("--touch -b 129M", "up to 128M"),
    ("--busy 2 --touch", "--touch does not go with --busy"),
    ("--busy 0", "from 1 to 16384"),
    ("-R bursts --plain", "--plain does not go with --rhythm"),
    ("-s host", "unexpected argument"),
)
def bad_usage_is_status_2(flags, message):
    Program("datperf", *flags.split()).ends(2, message)


@test()
def an_absent_cpu_is_named():
    Program("datperf", "-C", "1023,1023").ends(1, "cannot run on CPU 1023")


main()
