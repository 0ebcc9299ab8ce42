"""One comparison with its target, and its median over rounds."""

import math
import statistics
from dataclasses import dataclass, field, replace

HIGHER_IS_BETTER = {"GB/s", "M/s"}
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
    median_ratio: float | None = None

    @property
    def higher_is_better(self) -> bool:
        return self.unit in HIGHER_IS_BETTER

    @property
    def ratio(self) -> float:
        if self.median_ratio is not None:
            return self.median_ratio
        if not self.rivals:
            return self.ours
        return quotient(self.ours, (max if self.higher_is_better else min)(self.rivals.values()))

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.ratio >= self.target if self.higher_is_better else self.ratio <= self.target


def median_of(rounds: list[Figure]) -> Figure:
    """The ratio is taken within each round, where the machine was in one state."""
    first, median = rounds[0], statistics.median
    return replace(
        first,
        ours=median(r.ours for r in rounds),
        rivals={name: median(r.rivals[name] for r in rounds) for name in first.rivals},
        context={name: median(r.context[name] for r in rounds) for name in first.context},
        percentiles={
            name: median(r.percentiles[name] for r in rounds) for name in first.percentiles
        },
        line=median(r.line for r in rounds),
        median_ratio=median(r.ratio for r in rounds),
    )


def compared(ours: Figure, name: str, theirs: Figure) -> Figure:
    """Judges a figure only by the same figure of another revision, which is called `name`."""
    return replace(
        ours,
        target=1 - TOLERANCE if ours.higher_is_better else 1 + TOLERANCE,
        rivals={name: theirs.ours},
        context={f"its {key}": value for key, value in theirs.percentiles.items()},
    )


def size_name(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size // unit} {name}"
    return f"{size} B"
