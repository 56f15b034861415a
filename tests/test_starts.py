"""Pretrained starts: their inputs, weights and frozen parts, and loading a run's model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as vision

from manual import checked, gap_of_example
from own_studies import rows_of, weights_of
from stability_gap.api import load_model
from stability_gap.config.recipe import Statistics
from stability_gap.data.prepared import read_prepared
from stability_gap.errors import UserError
from stability_gap.jobs import figure, report
from stability_gap.models.standardise import Standardise
from stability_gap.planning.cost import Cost
from stability_gap.plots.catalogue import catalogue
from studies import STORE, complete, experiment, merged, planned, tabulated, task_b, trainer

NETWORK = """import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, in_channels=1, num_classes=10):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(in_channels, 4, 3), nn.BatchNorm2d(4), nn.Tanh())
        self.body = nn.Sequential(nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(36, 16))
        self.offset = torch.randn(16)  # drawn at random, and in no checkpoint
        self.head = nn.Linear(16, num_classes)

    def forward(self, x):
        return self.head(self.body(self.stem(x)) + self.offset)
"""
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture(autouse=True)
def _network():
    Path("own_net.py").write_text(NETWORK)


def study(network=None, **changes):
    base = {
        "datasets": {"digits": {"train_per_class": 30, "test_per_class": 8}},
        "models": {"net": {"use": "own_net.py:Net"} | (network or {})},
        "experiments": experiment(model="net"),
        "precision": "fp32",
        "task_b": {"iterations": 4},
    }
    return merged(base, changes)


def new_network(**arguments):
    names = {}
    exec(NETWORK, names)
    return names["Net"](**arguments)


def stored_test_set(plan):
    images, labels = read_prepared(STORE / plan.data["digits"].folder, "test")
    return torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(labels)


@given(
    st.sampled_from([1, 3]),
    st.tuples(st.integers(2, 24), st.integers(2, 24)),
    st.sampled_from([torch.channels_last, torch.contiguous_format]),
    st.sampled_from([("imagenet", *IMAGENET), ("none", [0], [1]), (None, [0.2], [0.4])]),
)
def test_inputs_are_normalised_and_resized_as_torchvision_does_it(channels, size, layout, form):
    name, mean, std = form
    images = torch.randint(256, (2, channels, 8, 10), generator=torch.Generator().manual_seed(0))
    standardise = Standardise(
        (8, 10, channels), None, layout, name or Statistics(mean=mean, std=std), size
    )
    standardise.fit(images.byte())
    pixels = (images / 255).expand(-1, max(channels, len(mean)), -1, -1)
    expected = vision.normalize(vision.resize(pixels, size), mean, std)
    torch.testing.assert_close(standardise(images.byte()), expected, rtol=1e-4, atol=1e-4)


def test_the_data_takes_no_more_memory_at_a_larger_input_size():
    def held(size):
        plan = complete(planned(**study({"input_size": size})), "data", "splits")
        stage = plan.runs[0].parent
        made, seen = trainer(stage), []
        made.model.network.register_forward_pre_hook(lambda _, x: seen.append(x[0].shape[2:]))
        made.model(made.stream[0][0][:2])
        assert seen == [(size, size)]
        return stage.data, made.stream.images.nbytes, Cost(stage, plan)._images_mb

    assert held(224) == held(32)


@pytest.mark.parametrize(
    "save",
    [
        lambda state, file: torch.save(state, file),
        lambda state, file: torch.save({"epoch": 3, "state_dict": state}, file),
        lambda state, file: torch.save({f"module._orig_mod.{k}": state[k] for k in state}, file),
        "safetensors",
    ],
)
def test_task_a_starts_from_the_given_weights(save):
    state, file = new_network().state_dict(), "mine.pt"
    if save == "safetensors":
        from safetensors.torch import save_file

        save, file = save_file, "mine.safetensors"
    save(state, file)
    stage = complete(planned(**study({"weights": file})), "data", "splits").runs[0].parent
    torch.testing.assert_close(trainer(stage).model.network.state_dict(), state, rtol=0, atol=0)


def test_the_key_follows_the_content_of_the_weights_and_not_their_path():
    def stage(file):
        return complete(planned(**study({"weights": file})), "data", "splits").runs[0].parent

    torch.save(new_network().state_dict(), "mine.pt")
    first = stage("mine.pt")
    assert stage(shutil.copy("mine.pt", "copy.pt")).key == first.key
    torch.save(new_network().state_dict(), "mine.pt")
    assert stage("mine.pt").key != first.key
    with pytest.raises(UserError, match=r"mine\.pt changed after this run began"):
        trainer(first)


def test_a_head_of_another_size_starts_afresh_unless_task_a_is_not_trained(capsys):
    torch.save(state := new_network(num_classes=1000).state_dict(), "mine.pt")
    plan = checked(planned(**study({"weights": "mine.pt"})))
    assert "these start afresh: head.weight, head.bias" in capsys.readouterr().out
    network = trainer(plan.runs[0].parent).model.network
    assert torch.equal(network.body[2].weight, state["body.2.weight"])
    with pytest.raises(UserError, match="has no head for 10 classes, so with `task_a"):
        checked(planned(**study({"weights": "mine.pt"}, task_a={"epochs": 0})))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: new_network(in_channels=3).state_dict(), r"stem.0.weight has the shape \(4, 3,"),
        (lambda: new_network().state_dict() | {"more": torch.ones(1)}, "has no place for more"),
        (lambda: new_network().stem.state_dict(), "it lacks stem.0.weight, .* it has 0.weight"),
        (lambda: nn.Linear(2, 2), "holds more than tensors and plain data"),
        (lambda: [1, 2], r"holds no `state_dict\(\)`"),
    ],
)
def test_weights_that_do_not_fit_are_refused_before_training(content, message):
    torch.save(content(), "mine.pt")
    with pytest.raises(UserError, match=message):
        checked(planned(**study({"weights": "mine.pt"})))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": {"weights": "absent.pt"}}, "models.net.weights: there is no file absent.pt"),
        ({"network": {"normalise": None}}, "write fit, imagenet, none"),
        ({"network": {"normalise": "imagnet"}}, "did you mean 'imagenet'"),
        ({"network": {"normalise": {"mean": [0, 0], "std": 1}}}, "`mean` has 2 values"),
        ({"network": {"normalise": {"mean": 120, "std": 60}}}, "divide its values by 255"),
        ({"network": {"use": "absent.create_model"}}, "No module named 'absent'"),
        ({"network": {"input_size": 5000}}, "less than or equal to 1024"),
        ({"task_b": {"freeze": "stme"}}, "freeze: the network has no part 'stme'; .* 'stem'"),
        ({"task_b": {"freeze": "*"}}, "leave nothing to train"),
        ({"task_b": {"freeze": "head", "groups": {"head": {"lr": 1}}}}, "'head' is frozen"),
        ({"task_b": {"groups": {"head": {"lr": 1}, "*.bias": {"lr": 2}}}}, "another `lr`"),
        ({"task_b": {"groups": {"head": {}}}}, "give it an `lr` or a `weight_decay`"),
        ({"task_b": {"freeze": "stem", "keep_momentum": True}}, "needs the same `freeze`"),
        ({"task_a": {"epochs": 0}, "task_b": {"keep_momentum": True}}, "no momentum to keep"),
        ({"task_a": {"epochs": 0}, "sweeps": {"task_a.lr": [1]}}, "is the same run as"),
        ({"task_a": {"epochs": 0}, "task_b": {"optimizer": "torch.optim.SparseAdam"}}, "fails"),
        ({"task_a": {"epochs": 0}, "experiments": experiment(scratch=True)}, "`scratch` trains"),
        ({"experiments": experiment(), "task_a": {"train_only": "fc"}}, "no part 'fc'"),
    ],
)
def test_a_faulty_start_gets_one_line_before_training(changes, message):
    with pytest.raises(UserError, match=message) as refusal:
        checked(planned(**study(**changes)))
    assert "\n" not in str(refusal.value)


def test_a_pretrained_network_with_fitted_statistics_gets_a_note(capsys):
    Path("own_net.py").write_text(NETWORK.replace("num_classes=10", "num_classes=10, pretrained=0"))
    for normalise, is_noted in (("imagenet", False), ("fit", True)):
        checked(planned(**study({"args": {"pretrained": True}, "normalise": normalise})))
        assert ("need `normalise: imagenet`" in capsys.readouterr().out) == is_noted


@pytest.mark.parametrize("frozen", [{"freeze": "stem"}, {"train_only": ["body", "head"]}])
@pytest.mark.parametrize("optimizer", ["SGD", "AdamW"])
def test_frozen_parts_and_groups_train_as_in_a_plain_loop(frozen, optimizer):
    recipe = {"lr": 0.02, "weight_decay": 0.1, "warmup": 3} | frozen
    recipe["groups"] = {"head": {"lr": 0.05}, "*.bias": {"weight_decay": 0}}
    recipe["optimizer"] = "torch.optim.AdamW" if optimizer == "AdamW" else None
    stage = task_b(**study(task_b=recipe))
    ours, reference = trainer(stage), trainer(stage.replace(recipe=type(stage.recipe)()))
    network = reference.model.network
    network.stem.eval()
    groups = [
        {"params": [network.body[2].weight]},
        {"params": [network.body[2].bias], "weight_decay": 0},
        {"params": [network.head.weight], "lr": 0.05},
        {"params": [network.head.bias], "lr": 0.05, "weight_decay": 0},
    ]
    momentum = {"momentum": 0.9} if optimizer == "SGD" else {}
    plain = getattr(torch.optim, optimizer)(groups, lr=0.02, weight_decay=0.1, **momentum)
    warmup = torch.optim.lr_scheduler.LambdaLR(plain, lambda step: min(1, (step + 1) / 3))
    for step in range(4):
        images, labels = reference.stream[step]
        plain.zero_grad()
        F.cross_entropy(reference.model(images), labels).backward()
        plain.step()
        warmup.step()
    complete(planned(**study(task_b=recipe)), "task_b")  # which scores it after each step
    torch.testing.assert_close(weights_of(stage), reference.model.state_dict())
    torch.testing.assert_close(ours.model.network.stem.state_dict(), network.stem.state_dict())


def test_a_checkpoint_with_no_epochs_gives_the_runs_of_the_task_a_that_made_it():
    trained = complete(planned(**study())).runs[0]
    weights = {"weights": str(STORE / trained.parent.folder / "checkpoint.pt")}
    changes = study(weights, task_a={"epochs": 0}, sweeps={"task_a.epochs": [1]})
    changes["experiments"] = experiment(model="net", analyses=["interpolation", "probe"])
    plan = checked(planned(**changes))
    tables = tabulated(**changes)
    for name in ("stage", "control"):
        ours, theirs = (rows_of(getattr(run, name)) for run in (plan.runs[0], trained))
        assert np.array_equal(ours["test_loss"], theirs["test_loss"])

    made, row = trainer(trained.stage), tables["gap"].iloc[0]
    images, labels = trainer(trained.parent).stream.take(slice(None))
    loss = F.cross_entropy(made.model.eval()(images), labels).item()
    assert (row["task_a_iterations"], row["task_a_loss"]) == (0, pytest.approx(loss, rel=1e-4))
    assert len(tables["claims"])
    json.loads(Path("results/tiny/provenance.json").read_text(), parse_constant=pytest.fail)
    for name in catalogue(plan.series):
        figure.main("results/tiny", name, {"dpi": 30})
    report.main("results/tiny")
    assert "Task A is not trained." in Path("results/tiny/report.html").read_text()


def test_load_model_gives_the_model_that_each_curve_ends_with(monkeypatch):
    changes = study({"input_size": 12}, seeds=[0, 1], variants={"slow": {"ema": 0.9}})
    changes["experiments"] = experiment(model="net", settings="40-30-30*", scratch=True)
    tables = tabulated(**changes)
    images, labels = stored_test_set(planned(**changes))
    curves = tables["curves"].groupby(["variant", "seed", "task"])["test_loss"]
    ends, starts = curves.last(), curves.first()
    afresh = tables["task_a"].query("variant == 'scratch' and seed == 1")["test_loss"].iloc[-1]
    Path("notebooks").mkdir()
    monkeypatch.chdir("notebooks")
    state = torch.get_rng_state()
    for chosen, expected in [
        ({"seed": 1}, ends["baseline", 1, 3]),
        ({"seed": 0, "task": 2, "variant": "slow"}, ends["slow", 0, 2]),
        ({"seed": 0, "task": 2, "variant": "control"}, ends["control", 0, 2]),
        ({"seed": 1, "task": 1, "model": "net"}, starts["baseline", 1, 2]),
        ({"seed": 1, "variant": "scratch"}, afresh),
    ]:
        model = load_model("../results/tiny", **chosen)
        assert F.cross_entropy(model(images), labels).item() == pytest.approx(expected, rel=1e-5)
    assert torch.equal(torch.get_rng_state(), state)
    assert model.class_names == list("0123456789")

    with pytest.raises(UserError, match=r"takes torch.uint8 of shape \(n, 1, 8, 8\)"):
        model(images / 255)
    for chosen, message in [
        ({}, "give `seed` too: 0, 1"),
        ({"seed": 0, "variant": "slwo"}, "did you mean 'slow'"),
        ({"seeds": 0}, "'seeds' is no label"),
    ]:
        with pytest.raises(UserError, match=message):
            load_model("../results/tiny", **chosen)
    Path("../own_net.py").write_text(NETWORK.replace("Tanh", "ReLU"))
    with pytest.raises(UserError, match="is not the code that task_b/"):
        load_model("../results/tiny", seed=0)


def test_the_manual_fine_tunes_a_pretrained_network_from_a_study_file_alone():
    import timm

    gap = gap_of_example("## A pretrained network").set_index("variant")
    assert gap.loc["baseline", "task_a_loss"] < np.log(10)  # better than a guess
    start, head_only = (
        load_model("results/finetune", **labels).network
        for labels in ({"task": 1}, {"variant": "head only"})
    )
    hub = timm.create_model("resnet18.a1_in1k", pretrained=True)
    weights = [network.layer3[0].conv1.weight.flatten() for network in (hub, start)]
    assert F.cosine_similarity(*weights, dim=0) > 0.9
    assert not torch.equal(*weights)
    torch.testing.assert_close(head_only.layer4.state_dict(), start.layer4.state_dict())
    assert not torch.equal(head_only.fc.weight, start.fc.weight)


def test_a_control_keeps_no_momentum_from_a_variant_that_trained_other_parts():
    changes = study(
        experiments=experiment(model="net", settings="40-30-30"),
        task_b={"keep_momentum": True},
        variants={"head": {"train_only": "head", "keep_momentum": False}},
    )
    kept = [run.control.switch.keep_momentum for run in planned(**changes).runs]
    assert kept == [True, True, True, False]
