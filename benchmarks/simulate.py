"""How often `watch` misses the trough of made-up runs, and how many examples it saves."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stability_gap.engine.watch import Floats, Watch

Random = np.random.Generator


class Outcome(NamedTuple):
    wrong: bool  # the lowest whole score, or its step, is not that of scoring everything
    share: float  # of the examples that scoring everything takes


def accuracies(random: Random, levels: Floats, count: int) -> Callable[[int], Floats]:
    """Each example has a difficulty, and is right at the steps whose level is above that."""
    difficulty = random.random(count)
    shifts = random.random(len(levels))  # so that each step also gets a tenth of them differently
    unsteady = np.arange(count) % 10 == 0
    return lambda step: ((difficulty + unsteady * shifts[step]) % 1 < levels[step]).astype(float)


def losses(random: Random, levels: Floats, count: int) -> Callable[[int], Floats]:
    """Near zero where an example is right, and with a long tail where it is wrong."""
    right, sizes = accuracies(random, levels, count), random.lognormal(0.5, 0.7, count)
    return lambda step: sizes * (1.05 - right(step))


def simulate(seed: int, *, loss: bool, steps: int, count: int, every: int = 50) -> Outcome:
    """A gap of 0 to 0.3 with its trough early on, a slow return, and correlated noise of 0.01."""
    random = np.random.default_rng(seed)
    start, depth = random.uniform(0.5, 0.95), random.choice([0, 0.04, 0.15, 0.3])
    time = np.arange(steps + 1) / (steps * random.uniform(0.03, 0.2))
    noise = np.convolve(random.normal(0, 0.005, steps + 4), np.ones(4), "valid")
    levels = start - depth * 2 * time / (1 + time**2) + noise
    values_at = (losses if loss else accuracies)(random, levels, count)

    weights = {"score": np.full(count, 1 / count)}
    watch = Watch(weights, random.permutation(count), higher_is_better=not loss)
    truth, whole, scored = {}, [], 0

    def score(indices: np.ndarray) -> Floats:
        nonlocal scored
        scored += len(indices)
        return np.asarray(values[indices])

    for step in range(1, steps + 1):
        values = values_at(step)
        truth[step] = float(values.mean())
        if step % every == 0:
            watch.note_examples(score(np.arange(count)))
        elif watch.look(score):
            continue
        watch.note({"score": truth[step]})
        whole.append(step)
    worst = max if loss else min
    wrong = worst(whole, key=truth.__getitem__) != worst(truth, key=truth.__getitem__)
    return Outcome(wrong, scored / (steps * count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--examples", type=int, default=1000)
    args = parser.parse_args()
    print("| score | runs | wrong | share of the examples scored |\n| --- | ---: | ---: | ---: |")
    for name in ("accuracy", "loss"):
        sizes = {"steps": args.steps, "count": args.examples}
        runs = [simulate(seed, loss=name == "loss", **sizes) for seed in range(args.runs)]
        wrong, share = np.sum(runs, axis=0)
        print(f"| {name} | {len(runs):,} | {wrong:.0f} | {share / len(runs):.0%} |", flush=True)


if __name__ == "__main__":
    main()
