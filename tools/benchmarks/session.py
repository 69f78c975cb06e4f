"""One pass of the benchmark, on one engine: its contenders, and the figures taken so far."""
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import counts
from .contenders import Contender, Microsandbox, Qemu, Scant

# {measure: {contender: samples}}. Less is better unless the measure's name says "per second".
Figures = dict[str, dict[str, list[float]]]
COUNTS = "counts of "  # before a measure: each contender has those of counts.EVENTS


@dataclass
class Session:
    engine: str
    folder: Path
    rounds: int | None
    figures: Figures = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.scant = Scant(self.engine)
        self.qemu = Qemu(self.engine, "auto")
        self.peers: list[Contender] = [self.qemu]
        if self.engine == "kvm":
            self.peers.append(Microsandbox(self.folder / "microsandbox"))
        self.pauses = 0

    def new_folder(self, name: str) -> Path:
        (self.folder / name).mkdir()
        return self.folder / name

    def note(self, measure: str, contender: str, value: float) -> None:
        self.figures.setdefault(measure, {}).setdefault(contender, []).append(value)
        print(f"bench: {measure}: {contender}: {value:.4g}", file=sys.stderr)

    def settle(self) -> None:
        """Lets the host finish with the last VM. The host's waits end on its ticks, so each pause
        ends at another point between two."""
        self.pauses += 1
        time.sleep(0.1 + self.pauses * 0.0037 % 0.01)

    def count(self, measure: str, contender: str, work: Callable[[], object]) -> None:
        """One more turn, which is not timed."""
        if counts.POSSIBLE:
            self.settle()
            with counts.counting() as counted:
                work()
            self.figures.setdefault(COUNTS + measure, {})[contender] = [*counted.values()]

    def alternate(self, contenders: Sequence[Contender], usual_rounds: int,
                  take: Callable[[Contender], Mapping[str, float]]) -> None:
        """Each round gives every contender one turn, and starts with a different one."""
        for number in range(self.rounds or usual_rounds):
            first = number % len(contenders)
            for contender in [*contenders[first:], *contenders[:first]]:
                self.settle()
                for measure, value in take(contender).items():
                    self.note(measure, contender.name, value)


def percentile_99(samples: Sequence[float]) -> float:
    """By nearest rank: with fewer than 100 samples, the largest."""
    return sorted(samples)[(99 * len(samples) + 99) // 100 - 1]


STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "median": statistics.median, "p99": percentile_99}
