"""Each callback within its real library, against scores taken by hand."""

from copy import deepcopy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from stability_gap.api import Monitor, next_token_loss
from stability_gap.monitor.rows import read_rows
from studies import same_weights

# The libraries take seconds to import, so one worker does it, and not while tests are collected.
pytestmark = pytest.mark.xdist_group("callbacks")
X = torch.randn(240, 6, generator=torch.Generator().manual_seed(0))
Y = X[:, :4].argmax(1)


def curve(task=2, folder="out"):
    (file,) = Path(folder, "runs").glob(f"*-task{task}-*/curve.csv")
    return {row["iteration"]: row["test_acc"] for row in read_rows(file)}


def accuracy(model, images, labels):
    return (model(images).argmax(1) == labels).double().mean().item()


def lightning_module():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = nn.Sequential(nn.Dropout(0.2), nn.Linear(6, 4))

        def forward(self, x):
            return self.network(x)

        def training_step(self, batch, _):
            return F.cross_entropy(self(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.5)

    torch.manual_seed(0)
    return Module()


def test_lightning_scores_each_update_and_trains_as_it_would_alone():
    import lightning

    from stability_gap.monitor.lightning import GapCallback

    def fit(*callbacks):
        start = deepcopy(module := lightning_module())
        quiet = {"barebones": True, "accelerator": "cpu", "accumulate_grad_batches": 2}
        trainer = lightning.Trainer(max_epochs=2, callbacks=list(callbacks), **quiet)
        trainer.fit(module, DataLoader(TensorDataset(X, Y), 30, shuffle=True))
        return start.eval(), module.eval()

    start, end = fit(callback := GapCallback((X, Y), "out", precision="fp32"))
    assert list(curve()) == list(range(9))
    assert callback.gap.acc_before == accuracy(start, X, Y)
    assert callback.gap.acc_final == accuracy(end, X, Y)
    assert same_weights(end, fit()[1])


def test_lightning_switches_at_task_as_checkpoint_and_resumes_at_its_own():
    import lightning
    from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint

    from stability_gap.monitor.lightning import GapCallback

    def fit(epochs, checkpoint, *callbacks):
        module = lightning_module()
        module.network[0].p = 0  # Lightning does not restore the random state
        saver = ModelCheckpoint("saved", "{step}", save_top_k=-1, enable_version_counter=False)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        quiet |= {"accelerator": "cpu", "accumulate_grad_batches": 2}
        trainer = lightning.Trainer(max_epochs=epochs, callbacks=[saver, *callbacks], **quiet)
        path = checkpoint and f"saved/step={checkpoint}.ckpt"
        trainer.fit(module, DataLoader(TensorDataset(X, Y), 40), ckpt_path=path)

    def crash(trainer, *_):
        if trainer.global_step == 8:
            raise MemoryError

    fit(1, None)
    fit(3, 3, whole := GapCallback((X, Y), "whole"))
    with pytest.raises(MemoryError):
        fit(3, 3, GapCallback((X, Y), "out"), LambdaCallback(on_train_batch_end=crash))
    fit(3, 6, resumed := GapCallback((X, Y), "out"))
    assert list(curve()) == list(range(7))
    assert (curve(), resumed.gap) == (curve(folder="whole"), whole.gap)


def tiny_gpt(kind="GPT2LMHeadModel"):
    import transformers

    torch.manual_seed(0)
    sizes = {"vocab_size": 11, "n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 6}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    return getattr(transformers, kind)(transformers.GPT2Config(num_labels=4, **sizes, **tokens))


TOKENS = torch.randint(1, 11, (48, 6), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("padding", [slice(0, 2), slice(4, 6)], ids=["left", "right"])
def test_the_next_token_loss_of_a_padded_text_is_the_models_own_loss_on_its_tokens(padding):
    model, mask = tiny_gpt().eval(), torch.ones(1, 6, dtype=torch.long)
    mask[:, padding] = 0
    positions, text = (mask.cumsum(1) - 1).clamp(min=0), TOKENS[:1][mask.bool()][None]
    batch = {"input_ids": TOKENS[:1], "attention_mask": mask, "position_ids": positions}
    torch.testing.assert_close(next_token_loss(model, batch)[0], model(text, labels=text).loss)


@pytest.mark.parametrize("kind", ["GPT2LMHeadModel", "GPT2ForSequenceClassification"])
def test_the_hugging_face_trainer_has_its_last_update_scored_and_not_its_best(kind):
    from transformers import Trainer, TrainingArguments, default_data_collator

    from stability_gap.monitor.transformers import GapCallback

    language = kind == "GPT2LMHeadModel"
    labels = TOKENS if language else TOKENS[:, -1] % 4
    texts = [{"input_ids": x, "labels": y} for x, y in zip(TOKENS, labels, strict=True)]

    def train(*callbacks, **more):
        arguments = TrainingArguments(
            "trainer", max_steps=5, learning_rate=0.05, use_cpu=True, disable_tqdm=True, **more
        )
        given = {"train_dataset": texts, "eval_dataset": texts, "callbacks": list(callbacks)}
        Trainer(model := tiny_gpt(kind), arguments, **given).train()
        return model.eval()

    def by_hand(model):
        output = model(TOKENS, labels=labels)
        return (
            output.loss if language else output.logits.argmax(1).eq(labels).double().mean()
        ).item()

    options = {"score": next_token_loss, "higher_is_better": False} if language else {}
    test = DataLoader(texts, 16, collate_fn=default_data_collator)
    callback = GapCallback(test, "out", evaluate_every=2, **options)
    saving = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "greater_is_better": True}
    best = train(callback, load_best_model_at_end=True, **saving)
    last = train(**saving)
    assert list(curve()) == [0, 2, 4, 5]
    assert callback.gap.acc_before == pytest.approx(by_hand(tiny_gpt(kind).eval()))
    assert callback.gap.acc_final == pytest.approx(by_hand(last)) != by_hand(best)


def test_the_hugging_face_trainer_switches_at_task_as_checkpoint_and_resumes_at_its_own():
    from transformers import Trainer, TrainerCallback, TrainingArguments

    from stability_gap.monitor.transformers import GapCallback

    class Crash(TrainerCallback):
        def on_step_end(self, _args, state, *_, **__):
            if state.global_step == 5:
                raise MemoryError

    def train(steps, checkpoint, *callbacks):
        options = {"gradient_accumulation_steps": 2, "save_steps": 2, "learning_rate": 0.05}
        options |= {"use_cpu": True, "disable_tqdm": True, "lr_scheduler_type": "constant"}
        arguments = TrainingArguments("saved", max_steps=steps, **options)
        texts = [{"input_ids": x, "labels": x} for x in TOKENS]
        trainer = Trainer(tiny_gpt(), arguments, train_dataset=texts, callbacks=list(callbacks))
        trainer.train(checkpoint and f"saved/checkpoint-{checkpoint}")

    def callback(folder):
        loss = {"score": next_token_loss, "higher_is_better": False}
        return GapCallback({"input_ids": TOKENS}, folder, **loss)

    train(2, None)
    train(6, 2, whole := callback("whole"))
    with pytest.raises(MemoryError):
        train(6, 2, callback("out"), Crash())
    train(6, 4, resumed := callback("out"))
    assert list(curve()) == list(range(5))
    assert (curve(), resumed.gap) == (curve(folder="whole"), whole.gap)


def test_a_loader_that_accelerate_has_shared_out_is_scored_whole():
    from accelerate.data_loader import prepare_data_loader

    shard = prepare_data_loader(DataLoader(torch.arange(40.0), 8), num_processes=2, process_index=0)
    monitor = Monitor(nn.Identity(), shard, "out", score=lambda _, x: x)
    monitor.switch()
    assert monitor.close().acc_before == 19.5


def test_a_compiled_model_is_scored_without_being_compiled():
    def backend(*_):
        pytest.fail("it was compiled")

    model = nn.Linear(6, 4)
    monitor = Monitor(torch.compile(model, backend=backend), (X, Y), "out", precision="fp32")
    monitor.switch()
    assert monitor.close().acc_before == accuracy(model, X, Y)


@pytest.mark.parametrize(
    ("tokens", "message"), [(TOKENS[0], "put single texts"), (TOKENS[:, :1], "no token to predict")]
)
def test_the_next_token_loss_names_texts_that_it_cannot_score(tokens, message):
    with pytest.raises(ValueError, match=message):
        next_token_loss(nn.Identity(), {"input_ids": tokens})


def test_avalanche_with_several_heads_does_not_take_nan_for_an_answer():
    from stability_gap.monitor.avalanche import accuracy

    assert accuracy(lambda x, _task: x * torch.nan, [X, Y, Y]).isnan().all()


@pytest.mark.parametrize("heads", [False, True], ids=["one head", "a head for each task"])
def test_avalanche_has_each_later_experience_scored_on_those_before_it(heads):
    from avalanche.benchmarks import nc_benchmark
    from avalanche.models import MultiHeadClassifier
    from avalanche.training import Naive

    from stability_gap.monitor.avalanche import GapPlugin

    torch.manual_seed(0)
    labels = X.argmax(1)
    samples = TensorDataset(X, labels)
    samples.targets = labels.tolist()
    benchmark = nc_benchmark(samples, samples, 3, task_labels=heads, shuffle=False)
    model = MultiHeadClassifier(6) if heads else nn.Linear(6, 6)
    plugin = GapPlugin(benchmark.test_stream, "out", precision="fp32")
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    sizes = {"train_mb_size": 20, "eval_mb_size": 40}
    strategy = Naive(model=model, optimizer=optimizer, plugins=[plugin], **sizes)
    for task, experience in enumerate(benchmark.train_stream, 1):
        strategy.train(experience)
        if task > 1:
            theirs = strategy.eval(benchmark.test_stream[: task - 1])
            old = [len(one.dataset) for one in benchmark.test_stream[: task - 1]]
            scores = [value for name, value in theirs.items() if "Acc_Exp/eval" in name]
            expected = sum(n * score for n, score in zip(old, scores, strict=True)) / sum(old)
            assert plugin.gaps[task].acc_final == pytest.approx(expected)
            assert max(curve(task)) == -(-len(experience.dataset) // 20)
    assert list(plugin.gaps) == [2, 3]
