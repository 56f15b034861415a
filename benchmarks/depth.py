"""What the exact depth costs through `watch` and `Monitor`, beside the peers and a fixed subset."""

import argparse
import json
import math
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from case import Case, experiment_with, test_set
from compare import OURS, PEERS, Bench
from stability_gap.analysis.trough import trough
from stability_gap.api import Evaluator, Monitor
from stability_gap.config.study import Study
from stability_gap.engine.curve import Curve, Row
from stability_gap.engine.hardware import Hardware, set_up
from stability_gap.engine.trainer import Trainer
from stability_gap.jobs.run_stage import run_stage
from stability_gap.monitor.rows import read_rows
from stability_gap.planning.plan import Plan
from stability_gap.planning.runtime import Runtime
from stability_gap.planning.specs import Length, Network, Stage, Task
from stability_gap.store.files import CURVE, read_record

SUBSET, SUBSETS = 1000, 200  # images in a fixed subset, and how many such are tried
SMALL = {"width": 16, "stem_stride": 2, "augment": False, "task_a": {"epochs": 30}}
Result = dict[str, Any]  # `seconds`, and the curve's `rows` if it has one


def small_task_a(data: Path, runtime: Runtime, model: str, changes: dict[str, Any]) -> Path:
    """300 training images a class, and all of the test set."""
    config: dict[str, Any] = {
        "seeds": 0,
        "store": str(runtime.store),
        "datasets": {"images": {"path": str(data), "train_per_class": 300}},
    }
    plan = Plan(Study.model_validate(config | experiment_with(model) | SMALL | changes))
    with redirect_stdout(sys.stderr):
        for folder, work in plan.work.items():
            if folder.startswith(("data/", "splits/", "task_a/")):
                run_stage(work, runtime)
    return runtime.store / plan.runs[0].parent.folder


def task_b(task_a: Path, iterations: int, every: int, lr: float | None) -> Stage:
    """Joint training on all of the data, with task A's recipe, watched to its end."""
    first = Stage(**read_record(task_a)["spec"])
    return first.replace(
        parent="/".join(task_a.parts[-2:]),
        task=2,
        recipe=first.recipe.replace(lr=lr or first.recipe.lr),
        tasks=(*first.tasks, Task(samples=(first.tasks[0].samples[1], 100))),
        length=Length(unit="iterations", count=iterations, every=every, watch=iterations),
    )


def through_watch(trainer: Trainer, so_far: Result, deadline: float) -> Result:
    """The loop of `experiments.train`. Past the `deadline` it stops, and gives its `state` too."""
    if so_far:
        trainer.load_state_dict(so_far["state"])
    started = time.perf_counter()
    curve = Curve(trainer, so_far.get("rows", []))
    trainer.accelerate(curve.scorer.evaluate)
    for iteration in trainer.run():
        curve.observe()
        if stopped := time.perf_counter() > deadline and iteration < len(trainer.losses):
            break
    result: Result = {"rows": curve.rows()}
    result["seconds"] = so_far.get("seconds", 0) + time.perf_counter() - started
    return result | {"state": trainer.state_dict()} if stopped else result


def through_monitor(trainer: Trainer) -> Result:
    test, length, started = test_set(trainer), trainer.stage.length, time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        monitor = Monitor(
            trainer.model, test, folder, watch=length.watch, evaluate_every=length.every
        )
        monitor.switch()
        for _ in range(length.count):
            trainer.step()
            monitor.step()
        monitor.close()
        rows = read_rows(next(Path(folder).rglob(CURVE)))
    return {"rows": rows, "seconds": time.perf_counter() - started}


def every_answer(trainer: Trainer, iterations: int, *, as_monitor: bool) -> Result:
    """Whether each image is classified rightly, at each of the first `iterations`.

    `Monitor` folds any network and picks its own precision, either of which changes a few answers.
    """
    images, labels = test_set(trainer)
    as_watch: dict[str, Any] = {"fast": trainer.is_fast, "precision": trainer.hardware.precision}
    evaluate = Evaluator(trainer.model, images, labels, **({} if as_monitor else as_watch))
    right = []
    for _ in trainer.run(iterations):
        with evaluate.each() as score:
            right.append(score(images, labels)[:, 0].bool())
    return {"right": torch.stack(right)}


def case_like(stage: Stage, store: Path, device: str) -> Case:
    """A few steps of `stage`'s network, with its whole test set after each."""
    network = stage.network
    shape = network.model_dump(include={"width", "stem_stride"})
    case = Case(
        model=network.name if isinstance(network, Network) else network.use,
        iterations=20,
        test_images=read_record(store / stage.data)["test_images"],
        **shape,
    )
    return case if device == "cuda" else case.replace(iterations=min(max(64 // case.width, 1), 4))


def few_steps(bench: Bench, name: str, case: Case, iterations: int) -> Result:
    """Each step costs these the same, so a few stand for all."""
    settings = None if name == OURS else bench.best_settings(name, case)
    return {"seconds": bench.run(name, case, settings)["timed"] / case.iterations * iterations}


def depth_of(rows: list[Row], window: int) -> tuple[float, int]:
    whole = [(row["iteration"], row["test_acc"]) for row in rows if not row["partial"]]
    at, accuracy = np.transpose(whole)
    low = trough(at, accuracy, window)
    return accuracy[0] - accuracy[low], int(at[low])


def print_costs(results: dict[str, Result], iterations: int) -> None:
    peer = min((results[name]["seconds"] for name in PEERS if name in results), default=0)
    print("| way | images a step | depth | trough | seconds | times the faster peer |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, result in results.items():
        cells = " | |"
        if rows := result.get("rows"):
            images = sum(row["scored_images"] for row in rows) / len(rows)
            cells = "{:,.0f} | {:.4f} | {}".format(images, *depth_of(rows, iterations))
        if seconds := result.get("seconds"):
            ratio = f"{peer / seconds:.1f}" if peer else ""
            print(f"| {name} | {cells} | {seconds:,.0f} | {ratio} |")


def print_errors(results: dict[str, Result]) -> None:
    right, random = results["truth"]["right"].numpy(), np.random.default_rng(0)
    curve, window = right.mean(axis=1), len(right) - 1
    depth, low = curve[0] - curve.min(), curve.argmin()
    print(
        f"\nOver {window:,} iterations, everything gives {curve[0]:.4f} less {depth:.4f}, at {low}."
    )
    for name, result in results.items():
        if "rows" in result:
            print("{} gives {:.4f}, at {}.".format(name, *depth_of(result["rows"], window)))
    subsets = (random.permutation(right.shape[1])[:SUBSET] for _ in range(SUBSETS))
    curves = np.array([right[:, subset].mean(axis=1) for subset in subsets])
    errors = curves[:, 0] - curves.min(axis=1) - depth
    print(
        f"{SUBSETS} fixed subsets of {SUBSET:,} are off by {errors.mean():+.4f} on average, with a "
        f"root mean square of {np.sqrt(np.mean(errors**2)):.4f}, at most {abs(errors).max():.4f}. "
        f"{np.mean(curves.argmin(axis=1) == low):.0%} of them find the trough's iteration."
    )


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="an .npz of images, such as CIFAR")
    add(
        "--task-a",
        type=Path,
        help="a finished stage's folder, only read; else a small one is trained",
    )
    add("--model", default="resnet18", help="of the small task A: built in, or an import path")
    add("--study", type=json.loads, default={}, help='changes to it, as JSON: {"width": 24}')
    add("--lr", type=float, help="of task B, if not task A's; a higher one deepens the gap")
    add("--iterations", type=int, default=2000)
    add("--every", type=int, default=50, help="iterations between scheduled scores")
    add("--way", choices=["watch", "Monitor"], default="watch")
    add("--peer", nargs="*", choices=PEERS, default=PEERS, help="with none, nothing else is timed")
    add("--fp32", action="store_true", help="train as the peers do; Monitor still picks its own")
    add("--truth", type=int, default=0, help="also score everything, for so many iterations")
    add(
        "--keep",
        type=Path,
        help="a folder for the work so far, from which the same command goes on",
    )
    add("--minutes", type=float, default=math.inf, help="with --keep: start nothing after so long")
    args = parser.parse_args()
    if args.minutes < math.inf and not args.keep:
        parser.error("--minutes needs --keep, or the work so far would be lost")
    return args


def main(args: argparse.Namespace, scratch: Path) -> None:
    kind: Literal["cpu", "cuda"] = "cuda" if torch.cuda.is_available() else "cpu"
    runtime = Runtime(store=scratch / "store", device=kind, threads=torch.get_num_threads())
    task_a = (args.task_a or small_task_a(args.data, runtime, args.model, args.study)).resolve()
    stage = task_b(task_a, args.iterations, args.every, args.lr)
    deadline = time.perf_counter() + 60 * args.minutes
    hardware = Hardware.choose(set_up(runtime), "fp32" if args.fp32 else stage.precision)
    trainer = partial(Trainer, stage, task_a.parents[1], hardware)
    about = (stage.key, args.way, hardware.precision, args.truth, runtime.threads)
    file = scratch / f"{'-'.join(map(str, about))}.pt"
    results: dict[str, Result] = torch.load(file, weights_only=True) if file.exists() else {}

    ways: dict[str, Callable[[], Result]] = {
        "watch": lambda: through_watch(trainer(), results.get("watch", {}), deadline),
        "Monitor": lambda: through_monitor(trainer()),
    }
    work = {args.way: ways[args.way]}
    if args.truth:
        work["truth"] = lambda: every_answer(
            trainer(), args.truth, as_monitor=args.way == "Monitor"
        )
    if args.peer:
        case = case_like(stage, task_a.parents[1], kind)
        timed = partial(
            few_steps, Bench(args.data, runtime.store, kind), iterations=args.iterations
        )
        work["scoring everything"] = partial(timed, OURS, case)
        work[f"a fixed {SUBSET:,}"] = partial(timed, OURS, case.replace(test_images=SUBSET))
        work |= {name: partial(timed, name, case) for name in args.peer}

    for name, run in work.items():
        while name not in results or "state" in results[name]:
            if time.perf_counter() > deadline:
                sys.exit(f"time is up, and {name!r} is not finished; run the same command again")
            results[name] = run()
            torch.save(results, file)
    print(f"{task_a.name}, {args.iterations:,} iterations, {hardware.record()}\n")
    print_costs(results, args.iterations)
    if args.truth:
        print_errors(results)


if __name__ == "__main__":
    given = arguments()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := given.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        main(given, folder)
