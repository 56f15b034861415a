"""The CUDA branches, under the stand-in for a GPU. The reference is the same stage on the CPU."""

from importlib import import_module
from itertools import count

import pytest
import torch

from own_studies import killed_on, rows_of, trained_on, weights_of, zoo_study
from stability_gap import api
from stability_gap.engine import watch
from stability_gap.engine.fast import graphs
from stability_gap.errors import UserError
from stability_gap.experiments import retrace
from stability_gap.planning.runtime import Runtime
from stand_in import stand_in
from studies import STORE, complete
from zoo import Small


def on_the_cpu(*study, **changes):
    """A run whose task B has been trained on the CPU, and its curve."""
    (run,) = complete(zoo_study(*study, fast=True, **changes), "data", "splits", "task").runs
    return run, rows_of(run.stage)


def assert_same(curve, expected, columns=("test_acc", "test_loss", "train_loss")):
    for column in columns:
        assert curve[column] == pytest.approx(expected[column], rel=1e-3, nan_ok=True)


def test_a_built_in_network_trains_in_graphs_to_the_cpus_curve():
    changes = {"warmup": 3, "ema": 0.5, "keep_momentum": True, "clip": 1, "iterations": 4}
    run, expected = on_the_cpu(None, task_b=changes)
    with stand_in() as gpu:
        record, curve = trained_on("cuda", run.stage)
    assert_same(curve, expected)
    assert (record["device"], record["fell_back"]) == ("stand-in", [])
    assert gpu.replays == (3 + 4) + (4 + 5)  # updates and scores, rehearsed and then real
    assert gpu.fused_calls


def test_a_killed_stage_resumes_exactly_and_the_host_stays_a_few_steps_ahead(monkeypatch):
    run, _ = on_the_cpu(precision="bf16", task_b={"iterations": 12})
    with stand_in() as gpu:
        unbroken = trained_on("cuda", run.stage)[1], weights_of(run.stage)
        assert 3 <= gpu.most_events_pending <= 5
        killed_on("cuda", run.stage, monkeypatch, at=6)
        record, curve = trained_on("cuda", run.stage)
    assert (record["resumed_from_step"], record["fell_back"]) == (6, [])
    assert curve.tobytes() == unbroken[0].tobytes()
    torch.testing.assert_close(weights_of(run.stage), unbroken[1], rtol=0, atol=0)


def test_a_watched_stage_scores_its_parts_beside_the_graphs(monkeypatch):
    monkeypatch.setattr(watch, "FIRST_PART_ON_CUDA", watch.FIRST_PART)
    run, expected = on_the_cpu(task_b={"iterations": 4, "evaluate_first": 0, "watch": 4})
    with stand_in():
        record, curve = trained_on("cuda", run.stage)
    assert_same(curve, expected, ("iteration", "test_acc", "test_loss", "scored_images"))
    assert (len(curve), record["fell_back"]) == (5, [])


def test_the_analyses_give_the_cpus_tables():
    analyses, small = ["interpolation", "probe", "diagnostics"], {"points": 2, "grid": 3}
    plan = complete(zoo_study(fast=True, analyses=analyses, diagnostics=small | {"samples": 64}))
    tables = ("interpolation.csv", "path.csv", "probe.csv", "plane.csv")
    for work, name in zip(plan.runs[0].observations, tables, strict=True):
        expected = rows_of(work, name)
        with stand_in():
            module = import_module(f"stability_gap.{work.module}")
            record = module.run(work, Runtime(store=STORE, device="cuda"))
        assert_same(rows_of(work, name), expected, [c for c in expected.dtype.names if c != "bn"])
        assert (record["fell_back"], record.get("left_path_at")) == ([], None)


def assert_falls_back(run, expected, reason, capsys):
    record, curve = trained_on("cuda", run.stage)
    assert_same(curve, expected)
    (recorded,) = record["fell_back"]
    assert reason in recorded
    assert f"note: {recorded}" in capsys.readouterr().err


def test_an_optimiser_that_rebinds_the_weights_is_not_scored_from_stale_memory(capsys):
    run, expected = on_the_cpu("Small", "SAM")
    with stand_in():
        assert_falls_back(run, expected, "replaces tensors", capsys)


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        ("Waits", "not permitted when stream is capturing"),
        ("WarmsUp", "changes its attributes"),
        ("Closes", "replaces its own tensors"),
    ],
)
def test_a_network_that_no_graph_can_hold_trains_as_without_fast(network, reason, capsys):
    run, _ = on_the_cpu(network)
    expected = rows_of(complete(zoo_study(network), "task").runs[0].stage)
    with stand_in():
        assert_falls_back(run, expected, reason, capsys)


@pytest.mark.parametrize("frozen", [0, 1], ids=["score", "update"])
def test_a_graph_that_ignores_its_inputs_is_not_used(frozen, monkeypatch, capsys):
    run, expected = on_the_cpu()
    numbers, record = count(), graphs.record
    monkeypatch.setattr(
        graphs, "record", lambda f: f().clone if next(numbers) == frozen else record(f)
    )
    with stand_in():
        assert_falls_back(run, expected, "differs from eager mode", capsys)


def missing(_output):
    raise RuntimeError("GET was unable to find an engine to execute this computation")


def nan_in_the_last_image(output):
    return output.index_fill(0, torch.tensor(len(output) - 1), torch.nan)


@pytest.mark.parametrize(
    ("fault", "calls", "reason"),
    [
        (missing, range(99), "cannot be folded (RuntimeError: GET was unable"),
        (torch.zeros_like, range(99), "output differs"),
        (nan_in_the_last_image, range(99), "output differs"),
        (nan_in_the_last_image, [20], "not finite"),
        (missing, range(20, 99), "folded network failed"),
    ],
)
def test_a_faulty_fused_kernel_leaves_the_curve_as_it_is(fault, calls, reason, capsys):
    run, expected = on_the_cpu()
    with stand_in() as gpu:
        gpu.after_fused_kernel = lambda out: fault(out) if gpu.fused_calls in calls else out
        record, curve = trained_on("cuda", run.stage)
    assert_same(curve, expected)
    assert reason in record["fell_back"][-1]
    assert f"note: {record['fell_back'][-1]}" in capsys.readouterr().err


def test_a_bf16_stage_is_replayed_on_a_card_without_bf16_kernels():
    plan = complete(zoo_study(fast=True, precision="bf16", analyses=["interpolation"]))
    path = plan.runs[0].observations[1]
    expected = rows_of(path, "path.csv")["test_loss"]
    with stand_in() as gpu:
        gpu.capability, gpu.after_fused_kernel = (7, 5), missing
        record = retrace.run(path, Runtime(store=STORE, device="cuda"))
    assert rows_of(path, "path.csv")["test_loss"] == pytest.approx(expected, rel=0.02)
    assert (record["precision"], len(record["fell_back"])) == ("bf16", 1)


def test_a_run_that_diverges_eagerly_too_is_recorded_as_diverged():
    run, _ = on_the_cpu(task_b={"lr": 1e20})
    expected = trained_on("cpu", run.stage)[0]["diverged_at"]
    with stand_in():
        assert trained_on("cuda", run.stage)[0]["diverged_at"] == expected


def test_running_out_of_memory_is_one_line(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nSee ...")

    run, _ = on_the_cpu()
    monkeypatch.setattr(torch.Tensor, "backward", exhausted)
    with stand_in(), pytest.raises(UserError, match=r"^the GPU is out of memory[^\n]*$"):
        trained_on("cuda", run.stage)


@pytest.mark.parametrize("kind", ["mps", "xpu", "cuda"])
def test_the_api_scores_a_model_on_any_device_and_despite_a_nan(kind):
    torch.manual_seed(0)
    model, images, labels = Small(4), torch.randn(20, 1, 8, 8), torch.arange(20) % 4
    expected = torch.nn.functional.cross_entropy(model.eval()(images), labels).item()
    with stand_in(kind) as device:
        device.capability = (7, 5)
        evaluate = api.Evaluator(model.to(kind), images, labels)
        device.after_fused_kernel = nan_in_the_last_image
        assert evaluate().loss == pytest.approx(expected)
    assert bool(device.fused_calls) == (kind == "cuda")
