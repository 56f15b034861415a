"""Scoring a step only for as long as it may be a new lowest point.

The examples come in one shuffled order, so those scored so far are a sample without replacement.
The bound is the betting martingale for that case, of Waudby-Smith and Ramdas (arXiv 2010.09686).
It holds at every sample size at once, so the looks at one step share one risk.

The steps need not share theirs. Watching never changes training, so the lowest point of a window
is one fixed step, and only leaving that step early can make the depth wrong.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

RISK = 0.01  # that any lowest point of a run is missed
WINDOWS = 10  # share that risk: the tables look in the trough's window, the whole run and others
FIRST_PART = 50  # examples
FIRST_PART_ON_CUDA = 500  # images. For fewer, launching the kernels takes longer than running them.
BETS = np.geomspace(0.02, 0.99, 10)[
    :, None
]  # shares of the capital; a small one suits a close call
ROUNDING = 1e-12


def first_part(device_type: str) -> int:
    """For images that go through the fast evaluator."""
    return FIRST_PART_ON_CUDA if device_type == "cuda" else FIRST_PART


def parts(count: int, first: int) -> Iterator[slice]:
    """Cut `count` examples into runs, each about a quarter as long as all before it."""
    start = 0
    while start < count:
        stop = start + first * max(start // (4 * first), 1)
        yield slice(start, min(stop, count))
        start = stop


class Watch:
    """Looks for new lowest points of one or more scores, each a weighted mean over examples.

    `weights` has, for each score, every example's share in it. `order` is the examples, shuffled.
    The `first` so many of them are always scored.
    """

    def __init__(
        self,
        weights: Mapping[str, Floats],
        order: Indices,
        first: int = FIRST_PART,
        *,
        higher_is_better: bool = True,
    ) -> None:
        self._parts = list(parts(len(order), first))
        self._weights = {name: shares[order] for name, shares in weights.items()}
        self._members = {name: np.flatnonzero(w) for name, w in self._weights.items()}
        self._order, self._sign = order, 1 if higher_is_better else -1
        self._risk = RISK / WINDOWS / len(weights)
        self._lowest = dict.fromkeys(weights, math.inf)
        self._worst_example = math.inf

    def note(self, scores: Mapping[str, float]) -> None:
        """Take note of a step that was scored in full."""
        for name, lowest in self._lowest.items():
            self._lowest[name] = min(lowest, self._sign * scores[name])

    def note_examples(self, values: Floats) -> None:
        """Take note of how bad one example can be, for a score that has no known limit."""
        self._worst_example = min(self._worst_example, float((self._sign * values).min()))

    def look(self, score: Callable[[Indices], Floats]) -> bool:
        """Have `score` give the values of ever more examples, and tell whether that left any out.

        If the step may be a new lowest point of some score, all examples have been asked for.
        """
        values = np.zeros(len(self._order))
        scored = np.zeros(len(self._order), bool)

        def ask(places: Indices) -> None:
            if len(places):
                found = score(self._order[places])
                values[places], scored[places] = self._sign * found, True
                self.note_examples(found)

        undecided = list(self._weights)
        for part in self._parts:
            needed = sum(self._weights[name][part] for name in undecided)
            ask(part.start + np.flatnonzero(needed))
            undecided = [name for name in undecided if not self._is_above(name, values, part.stop)]
            if not undecided:
                return not scored.all()
        ask(np.flatnonzero(~scored))
        return False

    def _is_above(self, name: str, values: Floats, seen: int) -> bool:
        """Whether the first `seen` of `values` show that a score is not at a new lowest point."""
        members, floor = self._members[name], self._floor()
        sample = members[: members.searchsorted(seen)]
        terms = self._weights[name][sample] * (values[sample] - floor)
        return bool(len(sample)) and reaches(
            terms, len(members), self._lowest[name] - floor, self._risk
        )

    def _floor(self) -> float:
        """What no example falls below: 0 for a score like accuracy, and else the worst so far."""
        worst = self._worst_example
        return 0.0 if self._sign > 0 and worst >= 0 else worst - 1e-6 * (1 + abs(worst))


def reaches(sample: Floats, count: int, total: float, risk: float) -> bool:
    """Whether a random `sample` of `count` terms, none negative, shows that they sum to `total`.

    If their sum is less, the chance that any sample size ever says so is at most `risk`.
    """
    sums = sample.cumsum()
    if sums[-1] >= total - ROUNDING:
        return True
    if sums[-1] / len(sample) <= total / count:
        return False
    # Bet that each term exceeds the mean that would leave the sum at `total`. If the sum is less,
    # no bet gains on average, and by Ville's inequality the capital hardly ever reaches 1 / risk.
    fair = (total - sums + sample) / np.arange(count, count - len(sample), -1)
    capitals = np.log1p(BETS * (sample / fair - 1)).sum(axis=1)
    return bool(np.logaddexp.reduce(capitals) >= math.log(len(BETS) / risk))
