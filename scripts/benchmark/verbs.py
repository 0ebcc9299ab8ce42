"""What openib_cma adds to the driver, beside uDAPL 2.1.10: counted in the lab, never timed."""

import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from programs import Failure, Programs, datperf_results

CALLS = {"send": "send", "receive": "receive", "empty": "empty dequeue", "event": "event"}
REPEATS = 64
DRIVER = re.compile(r"libibverbs|-rdmav\d+\.so")
HERE = Path(__file__).resolve().parent


def instructions_between(profile: str) -> int:
    """A callgrind dump's total, less the program's own and all that runs under the driver."""
    total, caller, callee, in_call = 0, "", None, False
    for line in profile.splitlines():
        if line.startswith("ob="):
            caller = line[3:]
        elif line.startswith("cob="):
            callee = line[4:]
        elif line.startswith("calls="):
            in_call = True
        elif line[:1].isdigit():
            cost = sum(map(int, line.split()[1:]))
            if not in_call:
                total += 0 if caller.endswith("/calls") else cost
            elif callee and DRIVER.search(callee) and not DRIVER.search(caller):
                total -= cost
            callee, in_call = None, False
    return total


def per_call(directory: Path, stack: str, build: Path) -> dict[str, float]:
    passes: dict[str, list[float]] = {}
    for dump in directory.glob(f"{stack}.callgrind.*"):
        profile = dump.read_text()
        trigger = re.search(r"--dump-after=count_(\w+)", profile)
        providers = re.findall(r"^ob=(.*libdaplofa.*)$", profile, re.MULTILINE)
        if not trigger or not providers:
            raise Failure(f"{dump.name} does not show the provider")
        if Path(providers[0]).is_relative_to(build) != (stack == "dapple"):
            raise Failure(f"the {stack} run loaded {providers[0]}")
        passes.setdefault(trigger[1], []).append(instructions_between(profile) / REPEATS)
    if passes.keys() != CALLS.keys():
        raise Failure(f"callgrind counted only {sorted(passes)} for {stack}")
    return {call: statistics.median(counts) for call, counts in passes.items()}


def verbs_costs(run: Programs, connections: int) -> Iterator[Figure]:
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
        ours, stock = per_call(out, "dapple", run.build), per_call(out, "stock", run.build)
        cost = datperf_results((out / "connections.json").read_text())[0]

    for call, label in CALLS.items():
        rivals = {"stock": stock[call]}
        yield Figure(f"verbs {label}, outside the driver", "instructions", ours[call], 0.5, rivals)
    # The driver maps the queues from the device, so anonymous memory leaves just those out.
    label = f"verbs memory per idle connection, at {connections}"
    with_queues = {"with the queues": cost["resident_bytes_each"] / 1024}
    yield Figure(label, "KiB", cost["anonymous_bytes_each"] / 1024, 8, context=with_queues)
