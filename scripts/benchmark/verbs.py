"""What openib_cma adds to the driver, beside uDAPL 2.1.10: counted in the lab, never timed."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from instructions import CALLS, HERE, REPEATS, per_call
from processes import Failure
from programs import Bench, datperf_results

MOST_INSTRUCTIONS = {"send": 70, "receive": 55, "empty": 45, "event": 95}


def verbs_costs(bench: Bench) -> Iterator[Figure]:
    run, connections = bench.run, bench.few
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        programs = [run.binary("scripts/benchmark/calls"), run.binary("dtest/datperf/datperf")]
        arguments = [*programs, run.library_path, REPEATS, connections]
        lab = subprocess.run(
            [HERE.parent / "lab", "bash", HERE / "in-lab.sh", *map(str, arguments)],
            env=os.environ | {"LAB_OUT": name},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        if lab.returncode != 0:
            raise Failure(f"the lab ended with status {lab.returncode}: {lab.stdout[-400:]}")
        ours, stock = (per_call(out, stack, run.libraries) for stack in ("dapple", "stock"))
        guarded = per_call(out, "dapple", run.libraries, guard_counts=True)["send"]
        cost = datperf_results((out / "connections.json").read_text())[0]

    for call, words in CALLS.items():
        label, most = f"verbs {words}, outside the driver", MOST_INSTRUCTIONS[call]
        context = {"stock": stock[call]}
        if call == "send":
            context["with Soft-RoCE's cancellation guard"] = guarded
        yield Figure(label, "instructions", ours[call], most, context=context)
    # The driver maps the queues from the device, so anonymous memory leaves just those out.
    label = f"verbs memory per idle connection, at {connections}"
    with_queues = {"with the queues": cost["resident_bytes_each"] / 1024}
    yield Figure(label, "KiB", cost["anonymous_bytes_each"] / 1024, 8, context=with_queues)
