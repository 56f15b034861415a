"""Watching every step finds what scoring everything finds, and biases nothing else."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulate import simulate
from stability_gap.analysis.metrics import measure_gap
from stability_gap.config.study import Metrics
from stability_gap.engine import checkpoint
from stability_gap.engine.watch import Watch, first_part, parts, reaches
from stability_gap.experiments.rewind import worst_iterations
from stability_gap.planning.runtime import Runtime
from studies import STORE, experiment, merged, planned, tabulated, task_b
from test_resume import finish, interrupted

# A large step after a converged task A: a deep gap, which soon closes.
GAP = {
    "augment": False,
    "task_a": {"epochs": 6, "lr": 0.05},
    "task_b": {"iterations": 40, "lr": 0.3, "evaluate_every": 10},
    "metrics": {"trough_window": 29, "smoothing": 15, "hold": 2},
    "experiments": experiment(),
}
EVERYTHING = {"task_b": {"evaluate_first": 40}}
SPARSE = {"task_b": {"evaluate_first": 0}}
WATCHED = {"task_b": {"evaluate_first": 0, "watch": 40}}
SEQUENCE = {
    "validation": 0.2,
    "experiments": experiment(scenario="joint class-incremental", settings="50-20-30*"),
}


@given(st.integers(1, 100_000), st.sampled_from(["cpu", "cuda"]))
def test_the_parts_take_each_example_once(count, device):
    edges = [(part.start, part.stop) for part in parts(count, first_part(device))]
    assert [start for start, _ in edges] + [count] == [0] + [stop for _, stop in edges]
    assert len(edges) < 40


@pytest.mark.parametrize("terms", [[1, 1, 1, 1, 0, 0, 0], [3, 2.5, 2, 1, 0.5, 0, 0]])
def test_over_all_orders_the_bound_errs_no_more_often_than_its_risk(terms):
    def share(total):
        orders = np.array(list(set(permutations(terms))), float)
        return np.mean([any(reaches(o[:n], 7, total, 0.3) for n in range(1, 8)) for o in orders])

    assert 0 < share(sum(terms) + 1e-6) <= 0.3
    assert share(sum(terms)) == 1


@pytest.mark.parametrize("loss", [False, True], ids=["accuracy", "loss"])
def test_the_trough_is_wrong_in_at_most_one_percent_of_2000_runs(loss):
    runs = [simulate(seed, loss=loss, steps=10, count=300) for seed in range(2000)]
    wrong, share = np.mean(runs, axis=0)
    assert wrong <= 0.01
    assert share < 0.95


def test_a_few_examples_that_collapse_are_not_hidden_by_the_many_that_improve():
    random, missed = np.random.default_rng(0), 0
    for _ in range(100):
        before = random.exponential(1, 2000)
        after = before * 0.9
        after[:20] = 13
        assert after.mean() > before.mean()
        watch = Watch(
            {"loss": np.full(2000, 1 / 2000)}, random.permutation(2000), higher_is_better=False
        )
        watch.note({"loss": before.mean()})
        watch.note_examples(before)
        missed += watch.look(after.__getitem__)
    assert missed <= 1


def test_a_score_that_stays_low_does_not_have_the_other_tasks_scored():
    first = np.arange(4000) < 1000
    watch = Watch(
        {"a": first / 1000, "b": ~first / 3000}, np.random.default_rng(0).permutation(4000)
    )
    watch.note({"a": 0.499, "b": 0.2})
    asked = []

    def score(indices):
        asked.extend(indices)
        return indices % 2.0

    assert watch.look(score)
    assert first[asked].sum() > 900
    assert (~first[asked]).sum() < 200


def test_a_score_taken_because_it_was_low_is_the_trough_and_enters_no_mean():
    at, acc = [0, 3, 10, 18, 20], [0.9, 0.3, 0.7, 0.4, 0.9]
    gap = measure_gap(at, acc, Metrics(smoothing=5, hold=0), [True, False, True, False, True])
    assert (gap.acc_min, gap.trough_iteration, gap.recovery_iteration) == (0.3, 3, 20)
    assert (gap.area, gap.acc_settled, gap.rebound) == pytest.approx((2, 0.9, 0.6))


@pytest.mark.parametrize("changes", [{}, SEQUENCE], ids=["one task", "several, and validation"])
def test_lowest_points_are_those_of_scoring_everything_and_means_those_of_the_schedule(changes):
    studies = [merged(merged(GAP, changes), way) for way in (EVERYTHING, SPARSE, WATCHED)]
    everything, sparse, watched = (tabulated(**study) for study in studies)

    def same(other, table, columns):
        ours, theirs = (t[table].query("variant == 'baseline'")[columns] for t in (watched, other))
        return np.array_equal(ours, theirs, equal_nan=True)

    lowest = ["depth", "trough_iteration", *["val_depth"] * bool(changes)]
    assert same(everything, "gap", lowest)
    assert not same(sparse, "gap", lowest)
    assert same(everything, "continual", ["min_acc", "wc_acc"])
    assert same(sparse, "gap", ["area", "acc_settled", "improvement"])

    curve = watched["curves"].query("variant == 'baseline' and task == 2")
    images = everything["curves"].query("variant == 'baseline' and task == 2")["scored_images"]
    assert list(curve["iteration"]) == list(range(41))
    assert list(curve["partial"]) == list(curve["scored_images"] < images.max())
    assert list(curve.loc[curve["scheduled"], "iteration"]) == [0, 10, 20, 30, 40]
    assert curve["scored_images"].sum() < 0.9 * images.sum()
    assert not watched["curves"].query("variant == 'control'")["partial"].any()

    ends = [STORE / planned(**study).runs[-1].stage.folder / "checkpoint.pt" for study in studies]
    first, _, last = (checkpoint.load(end)["model"] for end in ends)
    assert all(first[name].equal(last[name]) for name in first)


def test_a_watched_stage_resumes_exactly_and_a_replay_sees_only_whole_scores(monkeypatch):
    stage = task_b(**merged(merged(GAP, WATCHED), {"validation": 0.2}))
    unbroken, _ = finish(stage)
    assert ",True,False," in unbroken[0]
    interrupted(stage, monkeypatch, at=23)
    assert finish(stage) == (unbroken, 23)

    curve = {"iteration": [0, 1, 2], "test_acc": [1, 0.5, 0.4], "test_loss": [0, 1, 9]}
    curve = pd.DataFrame(curve | {"partial": [False, False, True]})
    curve.to_csv(STORE / stage.folder / "curve.csv")
    assert worst_iterations(stage, Runtime(store=STORE), 30) == (1, 1)


def test_a_watch_with_nothing_to_watch_trains_nothing_new():
    assert planned(task_b={"watch": 5}).work.keys() == planned().work.keys()
