"""Runs the chosen cases in interleaved rounds. Start it through scripts/bench."""

import argparse
import json
import os
import platform
import re
import sys
import time
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from pathlib import Path

from cases import CASES
from figures import Figure, compared, median_of
from output import draw_sweeps, table
from programs import Bench, Failure, Programs

LINE_MILLISECONDS = 10
# No cache line takes this many microseconds, unless the two processes had to wait for their CPUs.
BUSY_LINE = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--against", nargs=2, metavar=("NAME", "TREE"))
    parser.add_argument("--out", type=Path)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--time", type=int)
    parser.add_argument("--cpus", type=lambda text: [int(cpu) for cpu in text.split(",")])
    parser.add_argument("--every-size", action="store_true")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()

    chosen = set()
    for prefix in arguments.cases:
        if not (matches := {name for name in CASES if fnmatchcase(name, f"{prefix}*")}):
            parser.error(f"no case begins with {prefix!r}; the cases are {', '.join(CASES)}")
        chosen |= matches
    if not chosen:
        chosen = {name for name in CASES if CASES[name].steady_state or not arguments.against}
    arguments.cases = [name for name in CASES if name in chosen]
    allowed = os.sched_getaffinity(0)
    arguments.cpus = arguments.cpus or sorted(allowed)[:2]
    if len(arguments.cpus) != 2 or len(allowed.intersection(arguments.cpus)) != 2:
        parser.error(f"two different CPUs are needed, out of {sorted(allowed)}")
    if any(value is not None and value < 1 for value in (arguments.rounds, arguments.time)):
        parser.error("--rounds and --time must be at least 1")
    return arguments


def bench_for(arguments: argparse.Namespace) -> Bench:
    milliseconds = arguments.time or (20 if arguments.quick else 200)
    build = arguments.build.resolve()
    run = Programs(build, build, (arguments.cpus[0], arguments.cpus[1]), milliseconds)
    if arguments.quick:
        return Bench(run, [1, 4 << 10, 1 << 20], 20, 200, quick=True)
    sizes = [1 << power for power in range(0, 27, 1 if arguments.every_size else 2)]
    return Bench(run, sizes, 1000, 10_000, quick=False)


def compare_libraries(name: str, bench: Bench, revision: str, tree: str) -> list[Figure]:
    """Runs the case on both sets of libraries. They take turns to go first."""
    trees = [bench.run.libraries, Path(tree).resolve()]
    figures = {}
    for side in (0, 1) if bench.round % 2 else (1, 0):
        run = replace(bench.run, libraries=trees[side], dapple_only=True)
        figures[side] = list(CASES[name].measure(replace(bench, run=run)))
    return [compared(ours, revision, theirs) for ours, theirs in zip(figures[0], figures[1])]


def one_round(name: str, bench: Bench, against: list[str] | None) -> tuple[list[Figure], bool]:
    """Also says whether a cache line's time held: a hypervisor may move a CPU at any time."""
    before = bench.run.limit("line", LINE_MILLISECONDS)
    figures = list(
        compare_libraries(name, bench, *against) if against else CASES[name].measure(bench)
    )
    after = bench.run.limit("line", LINE_MILLISECONDS)
    steady = max(before, after) < 2 * min(before, after)
    return [replace(figure, line=(before + after) / 2) for figure in figures], steady


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, Linux {platform.release()}"


def main() -> int:
    arguments = parse_arguments()
    bench = bench_for(arguments)
    round_count = arguments.rounds or (1 if arguments.quick else 7 if arguments.against else 5)
    round_count = min(round_count, max(CASES[name].most_rounds for name in arguments.cases))
    out = arguments.out or arguments.build / "bench"
    out.mkdir(parents=True, exist_ok=True)

    rounds: dict[str, list[tuple[list[Figure], bool]]] = {name: [] for name in arguments.cases}
    failures: dict[str, str] = {}
    for index in range(round_count):
        for name in arguments.cases:
            if index >= CASES[name].most_rounds or name in failures:
                continue
            start = time.monotonic()
            try:
                result = one_round(name, replace(bench, round=index + 1), arguments.against)
                rounds[name].append(result)
                outcome = f"{time.monotonic() - start:.1f} s"
            except Failure as failure:
                outcome = failures[name] = f"FAILED: {failure}"
            print(f"round {index + 1} of {round_count}: {name}: {outcome}", file=sys.stderr)

    figures = []
    for results in rounds.values():
        usable = [found for found, steady in results if steady] or [found for found, _ in results]
        figures += [median_of(list(same)) for same in zip(*usable)]
    heading = f"{machine()}; CPUs {bench.run.cpus}; medians of up to {round_count} rounds"
    if arguments.quick:
        heading += "; a quick run, too short to quote"
    if any(figure.line > BUSY_LINE for figure in figures):
        heading += "; other programs were using these CPUs, so the figures cannot be trusted"
    text = f"{heading}.\n\n{table(figures, failures)}"
    print(text)

    (out / "table.md").write_text(text)
    raw = {
        name: [{"steady": steady, "figures": list(map(asdict, found))} for found, steady in results]
        for name, results in rounds.items()
    }
    (out / "rounds.json").write_text(json.dumps(raw, indent=1))
    draw_sweeps(figures, out)
    print(f"The table, every round's figures and the plots are in {out}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
