"""A number means what its label says, and depends on its own run and control alone."""

import pandas as pd
import pytest
from scipy import stats

from stability_gap.analysis.derive import derived
from stability_gap.analysis.tables import RECORDED, select, stacked
from stability_gap.config.study import Study
from studies import experiment, tabulated

PANEL = {"scenario": "homogeneous", "dataset": "digits", "model": "resnet18", "setting": "50-50"}


def compared(curves, scratch=None, **metrics):
    """`curves` gives a variant and seed's test and validation accuracy at iterations 0, 1, ..."""
    gap, rows = [], []
    for (variant, seed), (test, validation) in curves.items():
        labels = PANEL | {"variant": variant, "seed": seed, "task": 2}
        family = variant if variant in ("baseline", "control") else "mine"
        gap.append(labels | {"family": family})
        scores = {"iteration": range(len(test)), "test_acc": test, "val_acc": validation}
        rows.append(pd.DataFrame(scores).assign(**labels, test_loss=1.0))
    facts = {"control": "control", "status": "ok", "window": 9, "precision": "fp32"}
    facts |= {"train_images": 9, "validation_images": 9, "task_a_loss": 0}
    recorded = {name: stacked(name) for name in RECORDED}
    recorded |= {"gap": pd.DataFrame(gap).assign(**facts), "curves": stacked("curves", rows)}
    recorded["task_a"] = stacked(
        "task_a",
        [
            pd.DataFrame({"iteration": range(len(test)), "test_acc": test, "val_acc": validation})
            .assign(**PANEL, variant=variant, seed=seed, task=1)
            .assign(family=variant.split(" (")[0])
            for (variant, seed), (test, validation) in (scratch or {}).items()
        ],
    )
    metrics |= {"smoothing": 1, "hold": 0}
    config = Study(experiments=experiment(), metrics=metrics).model_dump()
    series = PANEL | {"variant": "x", "family": "mine", "seeds": (), "analyses": ()}
    provenance = {"config": config, "series": [series], "data": {"digits": {"fingerprint": ""}}}
    return derived(recorded, provenance)["variants"]


FLAT = ([0.4] * 3, [0.4] * 3)
BASE = {
    ("baseline", 0): ([0.4, 0.2, 0.5], [0.4, 0.2, 0.5]),
    ("baseline", 1): ([0.4, 0.0, 0.7], [0.4, 0.2, 0.5]),
    ("control", 0): FLAT,
    ("control", 1): FLAT,
}


def test_variants_are_compared_seed_by_seed_and_chosen_on_validation_alone():
    variants = {
        ("safe", 1): ([0.4, 0.3, 0.8], [0.4, 0.39, 0.55]),
        ("safer", 1): ([0.4, 0.4, 0.9], [0.4, 0.4, 0.5]),
        ("bold", 1): ([0.4, 0.4, 0.6], [0.4, 0.3, 0.9]),
    }
    table = compared(BASE | variants)
    found = table.set_index("variant")
    safe = found.loc["safe", ["gain", "removed", "catch_up_iteration"]]
    assert safe.tolist() == pytest.approx([0.1, 0.75, 2])
    assert found["caught_up"].tolist() == ["2 of 2", "1 of 1", "1 of 1", "0 of 1"]
    assert found["chosen"].tolist() == [True, True, False, False]


def test_a_variant_that_removes_the_gap_by_standing_still_is_not_chosen():
    variants = {("still", 0): FLAT, ("learns", 0): ([0.4, 0.3, 0.6], [0.4, 0.3, 0.6])}
    assert compared(BASE | variants)["chosen"].tolist() == [True, False, True]


def test_a_shorter_variant_is_compared_with_the_baseline_at_its_own_horizon():
    quick = compared(BASE | {("quick", 0): ([0.4, 0.2], [0.4, 0.2])}).iloc[-1]
    assert quick[["horizon", "gain", "removed"]].tolist() == pytest.approx([1, 0, 0])


def test_no_runs_row_depends_on_another_variant():
    alone = tabulated(experiments=experiment(), variants={"slow": {"warmup": 2}})
    others = {"quick": {"iterations": 3}, "long": {"iterations": 20, "warmup": 9}}
    together = tabulated(experiments=experiment(), variants={"slow": {"warmup": 2}} | others)
    for name in ("gap", "curves", "summary", "continual", "variants"):
        kept = together[name][together[name]["variant"].isin(alone[name]["variant"])]
        assert kept.astype(object).fillna("").values.tolist() == (
            alone[name].astype(object).fillna("").values.tolist()
        )
    assert together["variants"]["horizon"].tolist() == [12, 12, 3, 12]


def test_with_new_classes_final_accuracy_and_the_choice_are_over_all_tasks():
    tables = tabulated(
        experiments=experiment(scenario="class-incremental", settings="50-50"),
        augment=False,
        task_a={"epochs": 6},
        task_b={"iterations": 40},
        validation=0.2,
        sweeps={"lr": [1e-9, 0.003]},
    )
    found = tables["variants"].set_index("variant")
    still = found.loc["lr=1e-09"]
    assert (still["chosen"], found["chosen"]["lr=0.003"]) == (False, True)
    assert (still["gain"] < 0, still["new_acc_settled"] < 0.05) == (True, True)
    end = select(tables["tasks"], variant="lr=0.003").query("iteration > 38")
    assert found["acc_settled"]["lr=0.003"] == pytest.approx(end["test_acc"].mean(), rel=1e-5)
    assert found["val_acc_settled"]["lr=0.003"] == pytest.approx(end["val_acc"].mean(), rel=1e-5)
    for name in ("min_acc", "wc_acc"):
        assert found[name].tolist() == tables["continual"][name].tolist()


def test_the_goal_decides_how_much_of_a_dip_a_chosen_variant_may_keep():
    variants = {
        ("dips", 0): ([0.4] * 3, [0.4, 0.385, 0.9]),
        ("flat", 0): ([0.4] * 3, [0.4, 0.4, 0.8]),
    }
    chosen = [compared(BASE | variants, goal=goal)["chosen"].tolist() for goal in (0.9, 0.95)]
    assert chosen == [[True, True, False], [True, False, True]]


def test_intervals_widen_with_the_planned_comparisons_as_bonferroni_says():
    variants = {("x", 0): ([0.4, 0.4, 0.6],) * 2, ("x", 1): ([0.4, 0.4, 0.9],) * 2}
    row = compared(BASE | variants, comparisons=5).iloc[-1]
    expected = stats.ttest_rel([0.6, 0.9], [0.5, 0.7]).confidence_interval(0.99)
    assert row[["gain_low", "gain_high"]].tolist() == pytest.approx(list(expected))


def test_scratch_is_matched_seed_by_seed_and_its_best_recipe_is_chosen_on_validation():
    scratch = {
        ("scratch", 0): ([0.1, 0.6, 0.3, 0.6, 0.6], [0.5] * 5),
        ("scratch", 1): ([0.1, 0.3, 0.5, 0.5, 0.5], [0.5] * 5),
        ("tuned (a)", 0): ([0.1, 0.7], [0.1, 0.8]),
        ("tuned (a)", 1): ([0.1, 0.9], [0.1, 0.8]),
        ("tuned (b)", 0): ([0.1, 1.0], [0.1, 0.7]),
    }
    variants = {("x", 0): ([0.4, 0.4, 0.7],) * 2, ("x", 1): ([0.4, 0.6, 0.7],) * 2}
    found = compared(BASE | variants, scratch).set_index("variant")
    plain = ["over_scratch", "matched_scratch", "steps_to_match_scratch"]
    assert found.loc["x", plain].tolist() == [pytest.approx(0.15), "2 of 2", 1.5]
    assert found.loc["scratch", plain].tolist() == [0, "2 of 2", 2.5]
    best = found.loc["x", ["best_scratch", "over_best_scratch", "matched_best_scratch"]]
    assert best.tolist() == ["tuned (a)", pytest.approx(-0.1), "1 of 2"]
    assert found["steps_to_match_best_scratch"].isna()["x"]  # "never" has no place in a mean
    assert found["chosen"][["tuned (a)", "tuned (b)"]].tolist() == [True, False]
