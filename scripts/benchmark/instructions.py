"""The instructions of post and dequeue, as callgrind counts them."""

import re
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from processes import Failure, output_of, started
from programs import Bench

CALLS = {"send": "send", "receive": "receive", "empty": "empty dequeue", "event": "event"}
REPEATS = 64
DRIVER = re.compile(r"libibverbs|-rdmav\d+\.so")
# Only a driver that posts with a system call is called through this guard against thread
# cancellation. An adapter's driver is called directly.
GUARD = "post_send_uncancellably"
HERE = Path(__file__).resolve().parent


def instructions_between(profile: str, guard_counts: bool) -> int:
    """A callgrind dump's total, less the program's own and all that runs under the driver."""

    def is_driver(library: str, function: str) -> bool:
        return bool(DRIVER.search(library)) or (GUARD in function and not guard_counts)

    total, in_call = 0, False
    names = {"ob": "", "fn": "", "cob": "", "cfn": ""}
    for line in profile.splitlines():
        key, _, value = line.partition("=")
        if key in names:
            names[key] = value
        elif key == "calls":
            in_call = True
        elif line[:1].isdigit():
            cost = sum(map(int, line.split()[1:]))
            caller, callee = (names["ob"], names["fn"]), (names["cob"] or names["ob"], names["cfn"])
            if not in_call:
                total += 0 if names["ob"].endswith("/calls") else cost
            elif is_driver(*callee) and not is_driver(*caller):
                total -= cost
            names["cob"], in_call = "", False
    return total


def per_call(
    directory: Path, stack: str, build: Path, guard_counts: bool = False
) -> dict[str, float]:
    passes: dict[str, list[float]] = {}
    for dump in directory.glob(f"{stack}.callgrind.*"):
        profile = dump.read_text()
        trigger = re.search(r"--dump-after=count_(\w+)", profile)
        providers = re.findall(r"^ob=(.*libdapl(?:ofa|soft).*)$", profile, re.MULTILINE)
        if not trigger or not providers:
            raise Failure(f"{dump.name} does not show the provider")
        if Path(providers[0]).is_relative_to(build) != (stack == "dapple"):
            raise Failure(f"the {stack} run loaded {providers[0]}")
        count = instructions_between(profile, guard_counts)
        passes.setdefault(trigger[1], []).append(count / REPEATS)
    if passes.keys() != CALLS.keys():
        raise Failure(f"callgrind counted only {sorted(passes)} for {stack}")
    return {call: statistics.median(counts) for call, counts in passes.items()}


def soft_instructions(bench: Bench) -> Iterator[Figure]:
    """Only the calling thread is counted, and a system call counts as one instruction."""
    run = bench.run
    for link in ("shm", "tcp"):
        with tempfile.TemporaryDirectory() as name:
            calls = [run.binary("scripts/benchmark/calls"), f"dapl-{link}", REPEATS]
            command = [HERE / "count-calls.sh", f"{name}/dapple", *calls]
            with started(command, run.cpus, LD_LIBRARY_PATH=run.library_path) as process:
                output_of(process, "callgrind")
            counts = per_call(Path(name), "dapple", run.libraries)
        for call, label in CALLS.items():
            yield Figure(f"{link} {label}", "instructions", counts[call], None)
