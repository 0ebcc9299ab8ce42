"""Runs the chosen cases in interleaved rounds. Start it through scripts/bench."""

import argparse
import contextlib
import json
import math
import os
import platform
import re
import signal
import sys
import time
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from cases import CASES, SWEEPS, Case, cases_named
from figures import KIB, MIB, Figure, by_distance, compared, middle_round
from hosts import Hosts, two_hosts
from output import draw_sweeps, table
from peers import find_libfabric, find_ucx
from processes import Failure, kept_awake
from programs import Bench, Programs

LINE_MILLISECONDS = 10
# A round counts if a cache line's times before and after it are within this factor.
STEADY_LINE = 1.25
# No cache line takes this many microseconds, unless the two processes had to wait for their CPUs.
BUSY_LINE = 2
SPARE_ROUNDS = 3
# Unless --rounds or --time was given, no case that has a figure gets another round after this.
DEFAULT_SECONDS = 330


def size_list(text: str) -> list[int]:
    sizes = []
    for word in text.lower().split(","):
        if not (parts := re.fullmatch(r"([1-9]\d*)([km]?)", word)):
            raise argparse.ArgumentTypeError(f"{word!r} is not a size such as 8, 4k or 1m")
        sizes.append(int(parts[1]) * {"": 1, "k": KIB, "m": MIB}[parts[2]])
    return sorted(set(sizes))


def chosen_cases(arguments: argparse.Namespace) -> dict[str, Case]:
    powers = (0, 12, 20) if arguments.quick else range(0, 27, 1 if arguments.every_size else 2)
    sizes = arguments.sizes or [1 << power for power in powers]
    cases: dict[str, Case] = {}
    for name in *CASES, *SWEEPS:
        if any(fnmatchcase(name, f"{prefix}*") for prefix in arguments.names or [""]):
            cases |= cases_named(name, sizes)
    if arguments.against and not arguments.names:
        return {name: case for name, case in cases.items() if case.steady_state}
    return cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--build", type=Path)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--against", nargs=2, metavar=("NAME", "TREE"))
    parser.add_argument("--out", type=Path)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--time", type=int)
    parser.add_argument("--cpus", type=lambda text: [int(cpu) for cpu in text.split(",")])
    parser.add_argument("--every-size", action="store_true")
    parser.add_argument("--sizes", type=size_list)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--print-make-targets", action="store_true")
    arguments = parser.parse_intermixed_args()

    names = [*CASES, *SWEEPS]
    for prefix in arguments.names:
        if not any(fnmatchcase(name, f"{prefix}*") for name in names):
            parser.error(f"no case begins with {prefix!r}; the cases are {', '.join(names)}")
    arguments.cases = chosen_cases(arguments)
    allowed = os.sched_getaffinity(0)
    arguments.cpus = arguments.cpus or sorted(allowed)[:2]
    if len(arguments.cpus) != 2 or len(allowed.intersection(arguments.cpus)) != 2:
        parser.error(f"two different CPUs are needed, out of {sorted(allowed)}")
    if any(value is not None and value < 1 for value in (arguments.rounds, arguments.time)):
        parser.error("--rounds and --time must be at least 1")
    return arguments


def bench_for(arguments: argparse.Namespace) -> Bench:
    milliseconds = arguments.time or (20 if arguments.quick else 100)
    build = arguments.build.resolve()
    peers = find_ucx(arguments.peers), find_libfabric(arguments.peers)
    run = Programs(build, build, (arguments.cpus[0], arguments.cpus[1]), milliseconds, *peers)
    few, many = (20, 200) if arguments.quick else (1000, 10_000)
    return Bench(run, few, many, arguments.quick)


def rounds_wanted(case: Case, arguments: argparse.Namespace) -> int:
    if not case.timed:
        return 1
    usual = 1 if arguments.quick else 3 if case.long else 7 if arguments.against else 5
    return int(arguments.rounds or usual)


def measure(case: Case, bench: Bench) -> list[Figure]:
    with two_hosts() if case.apart else contextlib.nullcontext(Hosts()) as hosts:
        return list(case.measure(replace(bench, run=replace(bench.run, hosts=hosts))))


def compare_libraries(case: Case, bench: Bench, revision: str, tree: str) -> list[Figure]:
    """Runs the case on both sets of libraries. They take turns to go first."""
    trees = [bench.run.libraries, Path(tree).resolve()]
    figures = {}
    for side in (0, 1) if bench.round % 2 else (1, 0):
        run = replace(bench.run, libraries=trees[side], dapple_only=True)
        figures[side] = measure(case, replace(bench, run=run))
    return [compared(ours, revision, theirs) for ours, theirs in zip(figures[0], figures[1])]


@dataclass(frozen=True)
class Round:
    figures: list[Figure]
    lines: tuple[float, float]  # a cache line's microseconds, before and after
    kept: bool


def one_round(case: Case, bench: Bench, against: list[str] | None) -> Round:
    """A hypervisor may move a CPU at any time, and the cache line's time shows when it has."""
    probe = replace(bench.run, milliseconds=LINE_MILLISECONDS)
    before = probe.limit("line")
    figures = compare_libraries(case, bench, *against) if against else measure(case, bench)
    after = probe.limit("line")
    steady = max(before, after) <= STEADY_LINE * min(before, after)
    figures = [replace(figure, line=(before + after) / 2) for figure in figures]
    return Round(figures, (before, after), steady or bench.quick or not case.timed)


@dataclass
class Record:
    """What one case has given so far."""

    case: Case
    wanted: int
    rounds: list[Round] = field(default_factory=list)
    failure: str = ""

    @property
    def kept(self) -> list[list[Figure]]:
        return [one.figures for one in self.rounds if one.kept]

    @property
    def finished(self) -> bool:
        """A round that is dropped is run again, but not for ever."""
        enough = len(self.kept) >= self.wanted or len(self.rounds) >= 2 * self.wanted + SPARE_ROUNDS
        return enough or bool(self.failure)


def add_round(record: Record, bench: Bench, against: list[str] | None) -> str:
    """Returns the outcome, for the log."""
    start = time.monotonic()
    try:
        result = one_round(record.case, bench, against)
    except Failure as failure:
        record.failure = f"FAILED: {failure}"
        return record.failure
    record.rounds.append(result)
    outcome = f"{time.monotonic() - start:.1f} s"
    if not result.kept:
        outcome += ", dropped: a cache line took {:.3g} µs, then {:.3g}".format(*result.lines)
    return outcome


def run_rounds(arguments: argparse.Namespace, bench: Bench) -> dict[str, Record]:
    """First every case gets a figure. The time that is left goes to the short cases first."""
    records = {
        name: Record(case, rounds_wanted(case, arguments)) for name, case in arguments.cases.items()
    }
    seconds = math.inf if arguments.rounds or arguments.time else DEFAULT_SECONDS
    deadline = time.monotonic() + seconds

    def rank(name: str) -> tuple[bool, bool, int]:
        record = records[name]
        return bool(record.kept), bool(record.kept) and record.case.long, len(record.rounds)

    while unfinished := [name for name, record in records.items() if not record.finished]:
        name = min(unfinished, key=rank)
        if records[name].kept and time.monotonic() > deadline:
            break
        number = len(records[name].rounds) + 1
        outcome = add_round(records[name], replace(bench, round=number), arguments.against)
        print(f"round {number}: {name}: {outcome}", file=sys.stderr)
    return records


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, Linux {platform.release()}"


def heading(bench: Bench, figures: list[Figure]) -> str:
    run = bench.run
    parts = [machine(), f"CPUs {run.cpus[0]} and {run.cpus[1]}"]
    parts.append(", ".join(build.name for build in (*run.ucx_builds, *run.libfabric_builds)))
    if bench.quick:
        parts.append("a quick run, too short to quote")
    if any(figure.line > BUSY_LINE for figure in figures):
        parts.append("other programs were using these CPUs, so the figures cannot be trusted")
    return "; ".join(parts)


def report(
    bench: Bench, rounds: list[list[Figure]], failures: dict[str, str], each_size: bool, out: Path
) -> str:
    """Writes the tables and plots of each row's middle round, and returns the main table."""
    figures = [middle_round(row) for row in rounds if row]
    text = f"{heading(bench, figures)}.\n\n{table(figures, failures, each_size)}"
    out.mkdir(exist_ok=True)
    (out / "table.md").write_text(text)
    (out / "sizes.md").write_text(table([f for f in figures if f.size], {}, each_size=True))
    draw_sweeps(figures, out)
    return text


def main() -> int:
    arguments = parse_arguments()
    if arguments.print_make_targets:
        print(*{Case.make_target, *(case.make_target for case in arguments.cases.values())})
        return 0
    try:
        bench = bench_for(arguments)
    except Failure as failure:
        sys.exit(f"scripts/bench: {failure}")
    out = arguments.out or arguments.build / "bench"
    out.mkdir(parents=True, exist_ok=True)
    # Unwinding ends the programs that were started.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    timed = any(case.timed for case in arguments.cases.values())
    with kept_awake(bench.run.cpus if timed else ()):
        records = run_rounds(arguments, bench)

    raw = {name: list(map(asdict, record.rounds)) for name, record in records.items()}
    (out / "rounds.json").write_text(json.dumps(raw, indent=1))
    rounds = [list(row) for record in records.values() for row in zip(*record.kept)]
    failures = {
        name: record.failure or "a cache line's time changed in every round"
        for name, record in records.items()
        if record.failure or not record.kept
    }
    print(report(bench, rounds, failures, bool(arguments.sizes), out))
    for distance, part in by_distance(rounds).items():
        report(bench, part, {}, bool(arguments.sizes), out / distance)
        print(f"The rounds with {distance} CPUs are also in {out / distance}", file=sys.stderr)
    print(f"The table, every round's figures and the plots are in {out}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
