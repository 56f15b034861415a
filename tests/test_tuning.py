"""References that are as well tuned as a remedy, and variants that take the tuned values."""

import json
import re
from pathlib import Path

import pytest
import torch
import yaml

from stability_gap.analysis.tables import select
from stability_gap.config.load import load_study
from stability_gap.errors import UserError
from stability_gap.planning.plan import Plan
from studies import ROOT, experiment, planned, tabulated, task_b, trainer

TUNING = {
    "study": "tuning",
    "validation": 0.2,
    "experiments": experiment(scratch=True),
    "variants": {
        "fast": {"clip": 1, "lr": [0.01, 0.1], "schedule.args.milestones": [[3, 6]]}
        | {"schedule": "torch.optim.lr_scheduler.MultiStepLR"},
        "retrained": {"reference": "scratch", "ema": 0.5, "lr": [1e-6, 0.03, 1e30]},
        "old data": {"reference": "control", "ema": 0.5},
    },
}


def stages(plan, by="variant"):
    runs = [(run.series, run.stage) for run in plan.runs]
    return {getattr(series, by): stage for series, stage in runs + plan.scratch}


def test_the_annealed_rate_is_torchs_linear_rise_and_fall():
    ours = trainer(task_b(task_b={"warmup": 4, "anneal": 10})).optimizer
    theirs = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    linear = torch.optim.lr_scheduler.LinearLR
    parts = [linear(theirs, 1 / 4, 1, 3), linear(theirs, 1, 0, 6)]
    schedule = torch.optim.lr_scheduler.SequentialLR(theirs, parts, [4])
    for step in range(12):
        ours.set_rate(step)
        rate = float(ours.torch_optimizer.param_groups[0]["lr"])
        assert rate == pytest.approx(theirs.param_groups[0]["lr"], abs=1e-9)
        theirs.step()
        schedule.step()


def test_a_reference_has_the_remedys_recipe_but_not_its_start_or_its_data():
    found = stages(planned(**TUNING))
    plain, retrained, old = found["scratch"], found["retrained (lr=0.03)"], found["old data"]
    assert (retrained.parent, retrained.length) == (None, plain.length)
    assert (retrained.recipe.lr, retrained.switch.ema, plain.switch.ema) == (0.03, 0.5, None)
    assert retrained.tasks == found["baseline"].tasks == (*old.tasks, retrained.tasks[1])
    assert (old.parent, old.length) == (found["baseline"].parent, found["baseline"].length)
    assert old.switch.ema == 0.5


def test_best_of_runs_what_tuning_chose_with_the_variants_own_keys_on_top():
    table = tabulated(**TUNING)["variants"]
    chosen = select(table, chosen=True).set_index("family")["variant"]
    assert chosen["retrained"] == "retrained (lr=0.03)"
    assert table["reference"].fillna("").tolist() == [""] * 3 + ["control"] + ["scratch"] * 4
    assert table[["n", "diverged"]].values.tolist()[-2:] == [[1, 0], [0, 1]]
    variants = {name: {"best_of": name} for name in TUNING["variants"]}
    variants["other"] = {"best_of": "fast", "task_b": {"clip": 2}}
    variants["plain"] = {"best_of": "fast", "schedule": "none"}
    variants["afresh"] = {"best_of": "fast", "reference": "scratch"}
    study = TUNING | {"tuning": "results/tuning", "variants": variants}
    tuned, found = stages(planned(**TUNING)), stages(planned(**study), by="family")
    for family in TUNING["variants"]:
        assert found[family].key == tuned[chosen[family]].key
    assert found["other"].recipe == found["fast"].recipe.replace(clip=2)
    assert found["plain"].recipe == found["fast"].recipe.replace(schedule=None)
    assert (found["afresh"].recipe, found["afresh"].parent) == (found["fast"].recipe, None)

    with pytest.raises(UserError, match="chose no 'fats'; did you mean 'fast'"):
        planned(**study | {"variants": {"x": {"best_of": "fats"}}})
    file = Path("results/tuning/provenance.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"missing": [{}]}))
    with pytest.raises(UserError, match="finish that study first"):
        planned(**study)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variants": {"x": {"best_of": "y"}}}, "`best_of` needs `tuning`"),
        ({"variants": {"x": {"best_of": "y"}}, "tuning": "nowhere"}, "run that study first"),
        ({"variants": {"x": {"best_of": "y"}}, "tuning": "~results/a"}, "no such user"),
        ({"variants": {"x": {"reference": None}}}, "reference: choose from control, scratch"),
        ({"variants": {"x": {"reference": "scrach"}}}, "did you mean 'scratch'"),
        ({"variants": {"x": {"reference": "scratch", "iterations": 9}}}, "has no effect"),
        (
            {"variants": {"x": {"reference": "scratch", "epochs": 0}, "y": {"lr": 1}}},
            "needs `epochs` above 0",
        ),
        ({"variants": {"x": {"reference": "control", "method": "lwf"}}}, "has no effect"),
        ({"variants": {"x": {"reference": "scratch", "lr": 1}}}, "needs another variant"),
        (
            {"variants": {"x": {"reference": "control"}}}
            | {"experiments": experiment(scenario="domain-incremental")},
            "needs two homogeneous tasks",
        ),
        (
            {"variants": {"x": {"reference": "scratch", "width": [8, 16]}, "y": {"lr": 1}}}
            | {"models": {"own": "a.b"}, "experiments": experiment(model="own")},
            "is the same run as",
        ),
        ({"task_b": {"warmup": 5, "anneal": 5}}, "must end after `warmup`"),
        ({"task_b": {"schedule": "a.b", "anneal": 5}}, "both set the rate"),
        ({"experiments": experiment() + experiment(iterations=5)}, "listed twice"),
    ],
)
def test_what_cannot_be_meant_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        planned(**changes)


def test_an_experiments_iterations_give_way_to_a_variants_and_shorten_its_control():
    plan = planned(experiments=experiment(iterations=5), variants={"long": {"iterations": 7}})
    lengths = [(run.stage.length.count, run.control.length.count) for run in plan.runs]
    assert lengths == [(5, 5), (7, 7)]


def test_the_manuals_two_studies_run_one_after_the_other():
    section = (ROOT / "docs/own-work.md").read_text().partition("## Tune, then confirm")[2]
    small = {"seeds": [0], "task_a": {"epochs": 1}, "task_b": {"iterations": 2}}
    for name, text in re.findall(r"^`(\w+).yaml`:\n\n```yaml\n(.*?)```", section, re.M | re.S):
        table = tabulated(**yaml.safe_load(text) | small | {"study": name})["variants"]
    assert name == "confirm"
    assert table["best_scratch"].isin(["scratch", "retrained"]).all()
    assert len(table) == 6


def test_the_full_scale_remedies_start_from_the_reproductions_task_as_and_baselines():
    remedies, reproduction = (
        Plan(load_study(yaml.safe_load(file.read_text()), [file]))
        for file in (ROOT / "config/remedies-full.yaml", ROOT / "config/reproduction.yaml")
    )
    baselines = [run.stage for run in remedies.runs if run.series.variant == "baseline"]
    shared = [*baselines[:2], *(run.parent for run in remedies.runs)]
    assert {stage.folder for stage in shared} <= set(reproduction.work)
