"""The monitor in someone's own loop, against the plain loop that they would have written."""

import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tracemalloc
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import distributed, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data

from stability_gap.analysis.tables import read_table
from stability_gap.api import Evaluator, Metrics, Monitor, measure_gap, report
from stability_gap.jobs import tensorboard
from stability_gap.monitor import examples
from stability_gap.monitor.rows import read_rows
from studies import ROOT, complete, experiment, planned, same_weights

DIGITS = load_digits()
X = torch.tensor(DIGITS.images, dtype=torch.float32)[:, None] / 16
Y = torch.tensor(DIGITS.target)
TEST = (X[800:], Y[800:])
TEST_SET = data.TensorDataset(*TEST)


def losses(model, batch):
    return F.cross_entropy(model(batch[0]), batch[1], reduction="none")


def right(model, batch):
    return model(batch[0]).argmax(1) == batch[1]


LOSS = {"score": losses, "higher_is_better": False}


def train(model, steps, rate, after=lambda: None):
    optimizer = torch.optim.SGD(model.parameters(), rate, 0.9)
    for _ in range(steps):
        batch = torch.randint(800, (32,))
        optimizer.zero_grad()
        losses(model, (X[batch], Y[batch])).mean().backward()
        optimizer.step()
        after()


@pytest.fixture(scope="module")
def task_a():
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1)]
    train(model := nn.Sequential(*layers, nn.Linear(144, 10)), 150, 0.03)
    return model


@pytest.fixture
def model(task_a):
    torch.manual_seed(1)
    return deepcopy(task_a)


def gap_run(model, after):
    """Six wild steps, and then a calm return."""
    train(model, 6, 0.7, after)
    train(model, 57, 0.03, after)


def monitored(model, test=TEST, folder="out", loop=gap_run, **options):
    model = deepcopy(model)
    torch.manual_seed(options.get("seed", 0))
    monitor = Monitor(model, test, folder, **{"precision": "fp32"} | options)
    monitor.switch()
    loop(model, monitor.step)
    return monitor.close()


def short(model, after):
    train(model, 3, 0.7, after)


def plain_curve(model, score, loop=gap_run):
    model, curve = deepcopy(model), []

    def evaluate():
        with torch.no_grad():
            curve.append(score(model.eval(), TEST).double().mean().item())
        model.train()

    torch.manual_seed(0)
    evaluate()
    loop(model, evaluate)
    return np.array(curve)


def rows(folder="out"):
    (file,) = Path(folder).glob("runs/*/curve.csv")
    return read_rows(file)


def test_with_no_schedule_it_gives_the_gap_of_the_plain_loop(model):
    options, curve = Metrics(smoothing=5, hold=5, tolerance=0.05), plain_curve(model, right)
    assert monitored(model, metrics=options) == measure_gap(range(64), curve, options)
    assert [row["test_loss"] for row in rows()] == pytest.approx(plain_curve(model, losses), 1e-4)


@pytest.mark.parametrize("options", [{}, LOSS], ids=["accuracy", "loss"])
def test_watching_finds_the_same_trough_with_fewer_examples(model, options):
    curve = plain_curve(model, options.get("score", right))
    worst = curve.argmax() if options else curve.argmin()
    gap = monitored(model, watch=100, evaluate_every=20, **options)
    assert gap.trough_iteration == worst
    assert (gap.acc_before, gap.acc_min, gap.acc_final) == pytest.approx(curve[[0, worst, -1]])
    assert gap.depth == pytest.approx(abs(curve[0] - curve[worst])) != 0
    assert [row["iteration"] for row in rows() if row["scheduled"]] == [0, 20, 40, 60, 63]
    assert sum(row["scored_images"] for row in rows()) < 0.7 * 64 * len(TEST_SET)
    assert gap.area == monitored(model, folder="sparse", evaluate_every=20, **options).area


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(zip(*TEST, strict=True))


FORMS = {
    "arrays": lambda: (TEST[0].numpy(), TEST[1].tolist()),
    "a data set": lambda: TEST_SET,
    "a shuffled loader": lambda: data.DataLoader(TEST_SET, 300, shuffle=True, drop_last=True),
    "a subset": lambda: data.DataLoader(
        data.TensorDataset(X, Y), 64, sampler=data.SubsetRandomSampler(range(800, len(X)))
    ),
    "a shard": lambda: data.DataLoader(
        TEST_SET, 64, sampler=data.DistributedSampler(TEST_SET, 2, 0)
    ),
    "a shard's batches": lambda: data.DataLoader(
        TEST_SET,
        batch_sampler=data.BatchSampler(data.DistributedSampler(TEST_SET, 2, 0), 64, False),
    ),
    "a stream": lambda: data.DataLoader(Stream(), 64),
    "batches": lambda: iter(data.DataLoader(TEST_SET, 100)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_test_set_gives_the_same_curve(model, form):
    monitored(model, FORMS[form](), loop=short)
    assert [row["test_acc"] for row in rows()] == list(plain_curve(model, right, short))


@pytest.mark.parametrize("room", [10**9, 3000])
def test_padded_and_randomly_masked_batches_are_the_same_at_every_step(room, monkeypatch):
    monkeypatch.setattr(examples, "KEPT_BYTES", room)
    texts = [torch.ones(1 + number % 7) for number in range(300)]

    def collate(samples):
        padded = pad_sequence(samples, batch_first=True)
        return {"tokens": padded, "noise": torch.rand(len(padded)) / 100, "names": ["a", "b"]}

    def length(_, batch):
        return batch.pop("tokens").mul_(2).sum(1) / 2 + batch["noise"]

    loader = data.DataLoader(texts, 16, collate_fn=collate)
    gap = monitored(nn.Identity(), loader, loop=lambda _, step: (step(), step()), score=length)
    assert len({row["test_acc"] for row in rows()}) == 1
    assert gap.acc_before == pytest.approx(np.mean(list(map(len, texts))) + 0.005, abs=0.002)


def test_a_score_that_draws_noise_draws_the_same_at_every_step(model):
    monitored(model, loop=short, score=lambda _, batch: torch.rand(len(batch[0])))
    assert len({row["test_acc"] for row in rows()}) == 1


def test_a_generator_that_training_shares_with_the_test_loader_is_left_as_it_was(model):
    before = (generator := torch.Generator()).get_state()
    sampler = data.SubsetRandomSampler(range(100), generator)
    monitored(model, data.DataLoader(TEST_SET, 64, sampler=sampler), loop=short)
    assert torch.equal(generator.get_state(), before)


def test_batches_that_are_dicts_are_joined_by_name():
    ones, zeros = torch.ones(3), torch.zeros(3)
    batches = [{"a": ones, "b": zeros}, {"b": zeros, "a": ones}]
    gap = monitored(nn.Identity(), batches, loop=lambda *_: None, score=lambda _, b: b["a"])
    assert gap.acc_before == 1


def test_it_leaves_weights_modes_gradients_and_random_state_as_they_were(model):
    def noisy(model, batch):
        return right(model, batch) + torch.rand(1) + random.random() + np.random.rand()  # noqa: NPY002

    def run(**options):
        own = deepcopy(model)
        own[1].eval()
        torch.manual_seed(0), random.seed(0), np.random.seed(0)  # noqa: NPY002
        loader = data.DataLoader(TEST_SET, 200, shuffle=True)
        monitor = options and Monitor(own, loader, "out", watch=4, **options)
        with torch.autocast("cpu", torch.bfloat16):
            monitor and monitor.switch()
            losses(own, TEST).mean().backward()
        first = own[-1].weight.grad.tolist()
        train(own, 5, 0.1, monitor.step if monitor else lambda: None)
        drawn = torch.rand(1).item(), random.random(), np.random.rand()  # noqa: NPY002
        return own, (first, drawn, [layer.training for layer in own])

    alone, expected = run()
    for options in ({"variant": "fast"}, {"variant": "own", "score": noisy}):
        own, found = run(**options)
        assert same_weights(own, alone)
        assert found == expected


def test_its_memory_is_flat_in_the_number_of_steps():
    monitor = Monitor(nn.Identity(), torch.ones(20), "out", score=lambda _, x: x, watch=10**6)
    monitor.switch()

    def after(steps):
        for _ in range(steps):
            monitor.step()
        gc.collect()
        sys._clear_internal_caches()  # which holds on to a few thousand names
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    early, late = after(50), after(200)
    tracemalloc.stop()
    assert late - early < 200 * 24  # less than one float a step


def forked(*jobs):
    processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for action in ("start", "join"):
        for process in processes:
            getattr(process, action)()
    return [process.exitcode for process in processes]


def test_runs_of_several_processes_gather_in_one_report_and_a_killed_one_keeps_its_curve(model):
    def killed(model, step):
        short(model, step)
        os.kill(os.getpid(), signal.SIGKILL)

    def calm(model, step):
        train(model, 63, 0.001, step)

    name, watched = "<b>$1 NA", {"watch": 63, "evaluate_every": 20}
    assert forked(
        lambda: monitored(model, seed=1, **watched),
        lambda: monitored(model, seed=2, loop=killed),
    ) == [0, -signal.SIGKILL]
    with next(Path("out/runs").glob("baseline-seed2*/curve.csv")).open("a") as file:
        file.write("4,0.")
    own = monitored(model, **watched)
    controls = [monitored(model, variant="control", seed=s, loop=calm, **watched) for s in (0, 1)]
    monitored(model, variant=name, loop=short)

    page = report("out").read_text()
    gap, summary, curves = (
        read_table(Path(f"out/tables/{t}.csv")) for t in ("gap", "summary", "curves")
    )
    baseline = gap[gap["variant"] == "baseline"]
    assert list(baseline["status"]) == ["ok", "ok", "unfinished"]
    assert baseline["excess_depth"][0] == pytest.approx(own.depth - controls[0].depth)
    assert (summary["n"][0], summary["depth"][0]) == pytest.approx(
        (2, baseline["depth"][:2].mean())
    )
    assert list(curves.query("seed == 2")["iteration"]) == [0, 1, 2, 3]
    assert curves["partial"].any()
    assert "baseline, seed 2, task 2: unfinished after iteration 3" in page
    assert name not in page
    assert "&lt;b&gt;$1 NA" in page
    assert page.count("<img") == len(list(Path("out/figures").glob("*.pdf"))) == 2


@pytest.mark.parametrize("higher", [True, False])
def test_a_report_refuses_to_average_different_scores(model, higher):
    def margin(model, batch):
        return model(batch[0]).amax(dim=1)

    monitored(model, loop=short)
    monitored(model, loop=short, seed=1, score=margin, higher_is_better=higher)
    with pytest.raises(ValueError, match=r"margin \(\w+ is better\) in baseline-seed1"):
        report("out")


class Scripted(nn.Module):
    """Its losses follow from its iteration alone: a peak at 3, and one hard example at 2."""

    at = 0

    def forward(self, x):
        return x + 4 / (1 + (self.at - 3) ** 2) + 9 * (self.at == 2) * (x == 0)


def scripted(start, stop, folder="out", **options):
    model = Scripted()
    model.at = start
    usual = {"score": lambda m, x: m(x), "higher_is_better": False, "evaluate_every": 5}
    monitor = Monitor(model, torch.linspace(0, 1, 600), folder, watch=12, **usual | options)
    monitor.switch()
    while model.at < stop:
        model.at += 1
        monitor.step()
    return monitor


def curve_file(folder="out"):
    return next(Path(folder).glob("runs/*/curve.csv"))


@pytest.mark.parametrize(
    ("killed", "checkpoint"), [(9, 0), (9, 2), (9, 5), (9, 7), (9, 9), (9, 10), (15, 13), (15, 18)]
)
def test_a_resumed_run_is_the_run_that_was_never_stopped(killed, checkpoint):
    whole = scripted(0, 22, "whole").close()
    scripted(0, killed, resume_at=0)
    before = rows()
    with curve_file().open("a") as file:
        file.write("16,0.")
    assert scripted(checkpoint, 22, resume_at=checkpoint).close() == whole
    assert curve_file().read_text() == curve_file("whole").read_text()
    replaced = [row for file in Path("out").rglob("replaced.csv") for row in read_rows(file)]
    assert [row["test_acc"] for row in replaced] == [
        row["test_acc"] for row in before if row["iteration"] > checkpoint
    ]


@pytest.mark.parametrize(
    ("weights", "options", "error", "message"),
    [
        (0, {"resume_at": 5}, ValueError, "the model is not the one"),
        (6.01, {"resume_at": 0}, ValueError, "the model is not the one"),
        (9, {"resume_at": 9}, ValueError, "iteration 8 was never scored"),
        (5, {"resume_at": 5, "evaluate_every": 4}, ValueError, "evaluate_every is 5, not 4"),
        (5, {"resume_at": 5, "seed": 1}, FileNotFoundError, "seed 1, task 2 is not recorded"),
        (5, {}, FileExistsError, "resume it from a checkpoint"),
    ],
)
def test_what_is_not_the_same_run_does_not_resume_it(weights, options, error, message):
    scripted(0, 7)
    before = curve_file().read_text()
    with pytest.raises(error, match=message):
        scripted(weights, 0, **options)
    assert curve_file().read_text() == before


def test_a_run_is_not_resumed_while_it_is_recorded_nor_started_again_once_finished():
    def intrude():
        with pytest.raises(FileExistsError, match="still recording"):
            scripted(5, 6, resume_at=5)

    monitor = scripted(0, 7)
    assert forked(intrude) == [0]
    monitor.close()
    with pytest.raises(FileExistsError, match="already recorded"):
        scripted(0, 3, resume_at=0)
    assert forked(lambda: scripted(7, 10, resume_at=7).close()) == [0]
    assert rows()[-1]["iteration"] == 10


def test_the_figure_of_a_loss_marks_its_peak(model, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig",
        lambda figure, file, **_: (drawn.append(figure.axes[0]), file.touch()),
    )
    gap = monitored(model, loop=short, **LOSS)
    assert "no finished control" in report("out").read_text()
    (peak,) = (line for line in drawn[0].lines if line.get_label().startswith("peak"))
    assert peak.get_xydata()[0] == pytest.approx([gap.trough_iteration, gap.acc_min])
    assert drawn[0].get_ylabel() == "Test losses"


def test_under_distributed_training_one_run_is_written_and_each_process_has_its_gap(model):
    def process(rank):
        store = distributed.FileStore("store", 2)
        distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
        shared = nn.parallel.DistributedDataParallel(model)
        monitor = Monitor(shared, TEST, "out", watch=10)
        monitor.switch()
        train(shared, 5, 0.7, monitor.step)
        distributed.barrier()
        monitor = Monitor(shared, TEST, "out", watch=10, resume_at=monitor.iteration)
        monitor.switch()
        train(shared, 2, 0.01, monitor.step)
        Path(f"depth{rank}").write_text(str(monitor.close().depth))
        distributed.barrier()

    assert forked(lambda: process(0), lambda: process(1)) == [0, 0]
    assert [row["iteration"] for row in rows()] == list(range(8))
    assert float(Path("depth0").read_text()) == float(Path("depth1").read_text()) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": data.DataLoader([], 4)}, "test set is empty"),
        ({"test": (X[:0], Y[:0])}, "test set is empty"),
        ({"test": []}, "is empty"),
        ({"test": (X, Y[1:])}, "differ in length"),
        ({"test": X}, r"must be \(inputs, labels\)"),
        ({"test": (X, Y / 2)}, "class numbers"),
        ({"score": lambda m, b: losses(m, b).mean()}, 'one value for each.*reduction="none"'),
        ({"score": lambda m, b: m(b[0])}, r"one value for each.*\(50, 10\)"),
        ({"score": lambda *_: None}, "one value for each.*NoneType"),
        ({"score": lambda m, b: losses(m, b) * torch.nan}, "NaN or infinite at iteration 0"),
        ({"higher_is_better": False}, "needs a `score`"),
        ({"evaluate_every": 0}, "evaluate_every"),
        ({"watch": True}, "watch: expected a number"),
    ],
)
def test_bad_input_is_named_and_leaves_the_labels_free(model, options, message):
    with pytest.raises(ValueError, match=message):
        monitored(model, **options)
    assert not Path("out").exists()


@pytest.mark.parametrize("options", [{}, {"watch": 10}, LOSS])
def test_a_nan_is_an_error_that_keeps_the_curve_before_it(model, options):
    monitor = Monitor(model, TEST, "out", **options)
    monitor.switch()
    short(model, monitor.step)
    model[0].weight.data.fill_(torch.nan)
    with pytest.raises(ValueError, match="NaN or infinite at iteration 4"):
        monitor.step()
    assert monitor.close().depth > 0
    assert len(rows()) == 4


def test_calls_out_of_order_and_a_second_run_of_the_same_labels_are_refused(model):
    first, second = (Monitor(model, TEST, "out") for _ in range(2))
    with pytest.raises(RuntimeError, match=r"step\(\) was called before switch"):
        first.step()
    first.switch()
    with pytest.raises(RuntimeError, match="task=3"):
        first.switch()
    first.step()
    assert first.close() == first.close()
    with pytest.raises(RuntimeError, match="after close"):
        first.step()
    for again in (second.switch, lambda: Monitor(model, TEST, "out")):
        with pytest.raises(FileExistsError, match="'baseline', seed 0, task 2 is already recorded"):
            again()
    assert len(rows()) == 2
    with pytest.raises(FileNotFoundError, match="no Monitor has recorded"):
        report("elsewhere")


def scalars(folder, tag):
    return {
        event.step: event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)
    }


def test_tensorboard_reads_a_monitors_whole_and_partial_scores_apart(model):
    monitored(model, watch=60, tensorboard=True)
    (folder,) = Path("out/runs").iterdir()
    for tag, partial in (("test_acc", False), ("partial/test_acc", True)):
        expected = {r["iteration"]: r["test_acc"] for r in rows() if r["partial"] == partial}
        assert scalars(folder, tag) == pytest.approx(expected)


def test_tensorboard_has_a_resumed_runs_steps_once():
    scripted(0, 15, tensorboard=True).close()
    scripted(5, 10, tensorboard=True, resume_at=5).close()
    events = EventAccumulator(str(curve_file().parent), purge_orphaned_data=False).Reload()
    assert [event.step for event in events.Scalars("scored_images")] == list(range(11))


def test_tensorboard_reads_a_studys_curves_once_however_often_they_are_written():
    plan = planned(experiments=experiment(scratch=True))
    complete(plan, "data", "splits", "task_a", "task_b")
    for _ in range(2):
        tensorboard.main(plan.study.model_dump(mode="json"), "results")
    folder = Path(
        "results/tensorboard/run-homogeneous-digits-resnet18-50-50joint-baseline-task2-seed0"
    )
    curve = read_rows(Path("store", plan.runs[0].stage.folder, "curve.csv"))
    assert scalars(folder, "test_acc") == pytest.approx(
        {r["iteration"]: r["test_acc"] for r in curve}
    )
    assert len(list(folder.iterdir())) == 1
    assert scalars(
        folder.with_name(folder.name.replace("baseline-task2", "scratch-task1")), "test_acc"
    )


def test_the_evaluator_takes_arrays_and_lists(model):
    expected = Evaluator(model, *TEST)()
    assert Evaluator(model, TEST[0].numpy(), TEST[1].numpy())() == expected
    assert Evaluator(model, TEST[0], TEST[1].tolist())() == expected
    with pytest.raises(ValueError, match="not names"):
        Evaluator(model, X[:2], ["cat", "dog"])


def test_the_api_needs_only_what_the_training_environment_has():
    lacking = {"pandas", "matplotlib", "jinja2", "tensorboard", "snakemake"}
    code = f"import sys, stability_gap.api; sys.exit(len({lacking} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "workflow", check=True)
