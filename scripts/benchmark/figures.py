"""One comparison with its target, and its middle round."""

import math
from dataclasses import dataclass, field, replace

HIGHER_IS_BETTER = {"GB/s", "MB/s", "M/s"}
KIB, MIB = 1 << 10, 1 << 20
TOLERANCE = 0.05  # how much worse than another revision a figure may be


def quotient(a: float, b: float) -> float:
    return a / b if b else math.inf if a else 1.0


@dataclass(frozen=True)
class Figure:
    label: str
    unit: str
    ours: float
    # The bound on ours / the best rival, or on ours alone where there is no rival.
    target: float | None
    rivals: dict[str, float] = field(default_factory=dict)
    context: dict[str, float] = field(default_factory=dict)  # shown, but not judged against
    percentiles: dict[str, float] = field(default_factory=dict)  # shown beside `ours`
    size: int = 0  # of a point in a sweep
    line: float = 0.0  # microseconds that a cache line took meanwhile
    ratios: tuple[float, ...] = ()  # of all the rounds that this one stands for

    @property
    def higher_is_better(self) -> bool:
        return self.unit in HIGHER_IS_BETTER

    @property
    def ratio(self) -> float:
        if not self.rivals:
            return self.ours
        return quotient(self.ours, (max if self.higher_is_better else min)(self.rivals.values()))

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.ratio >= self.target if self.higher_is_better else self.ratio <= self.target


def rate(
    label: str,
    size: int | None,
    ours: float,
    target: float | None,
    rivals: dict[str, float] | None = None,
    context: dict[str, float] | None = None,
) -> Figure:
    """Turns microseconds for each message into bandwidth or, with no size, into a message rate."""
    unit, scale = ("M/s", 1.0) if size is None else ("GB/s", size / 1000)
    judged, shown = (
        {name: scale / time for name, time in (times or {}).items()} for times in (rivals, context)
    )
    return Figure(label, unit, scale / ours, target, judged, shown)


def middle_round(rounds: list[Figure]) -> Figure:
    """The round with the median ratio, or the worse of two, so that a row's figures agree."""
    best_first = sorted(rounds, key=lambda r: r.ratio, reverse=rounds[0].higher_is_better)
    return replace(best_first[len(rounds) // 2], ratios=tuple(r.ratio for r in rounds))


def by_distance(rounds: list[list[Figure]]) -> dict[str, list[list[Figure]]]:
    """Splits each row's rounds by their cache line's time, if the CPUs were moved during the run."""
    lines = sorted(figure.line for row in rounds for figure in row)
    if not lines:
        return {}
    # The extremes may be rounds that were disturbed.
    near, far = lines[len(lines) // 20], lines[-1 - len(lines) // 20]
    if far < 2 * near:
        return {}
    middle = math.sqrt(near * far)
    return {
        "near": [[figure for figure in row if figure.line < middle] for row in rounds],
        "far": [[figure for figure in row if figure.line >= middle] for row in rounds],
    }


def compared(ours: Figure, name: str, theirs: Figure) -> Figure:
    """Judges a figure only by the same figure of another revision, which is called `name`."""
    return replace(
        ours,
        target=1 - TOLERANCE if ours.higher_is_better else 1 + TOLERANCE,
        rivals={name: theirs.ours},
        context={f"its {key}": value for key, value in theirs.percentiles.items()},
    )


def size_name(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"
