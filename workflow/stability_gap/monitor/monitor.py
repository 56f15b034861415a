"""`Monitor`: a line before a training loop, and a line within it. See docs/monitor.md."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import distributed, nn

from stability_gap.analysis.metrics import Gap
from stability_gap.config.recipe import Precision
from stability_gap.config.study import Metrics
from stability_gap.data.randomness import keeping_random_state, seeded
from stability_gap.engine.standalone import device_of
from stability_gap.engine.watch import FIRST_PART, Floats, Indices, Watch, first_part
from stability_gap.errors import user_error
from stability_gap.monitor.examples import Examples
from stability_gap.monitor.options import Options
from stability_gap.monitor.resume import already_recorded, divided, require_same_run, run_to_resume
from stability_gap.monitor.rows import Row
from stability_gap.monitor.runs import Recorder, Run
from stability_gap.monitor.scores import Accuracy, OwnScore, ScoreFunction, accuracy
from stability_gap.store.provenance import provenance

if TYPE_CHECKING:
    from stability_gap.monitor.boards import Board

EVERY_WHILE_WATCHING = 50  # iterations


class Monitor:
    """Records `model`'s score on `test` through one switch of tasks, as a run in `folder`.

    `test` is a DataLoader, a Dataset, or tensors with a row for each example. `score` is a
    function of the model and a batch that gives a value for each example; by default, accuracy.
    `resume_at` is the number of updates since the switch, for a model loaded from a checkpoint.
    """

    def __init__(
        self,
        model: nn.Module,
        test: Any,
        folder: str | os.PathLike[str],
        *,
        variant: str = "baseline",
        seed: int = 0,
        task: int = 2,
        score: ScoreFunction | None = None,
        higher_is_better: bool = True,
        evaluate_first: int = 0,
        evaluate_every: int | None = None,
        watch: int = 0,
        metrics: Metrics | None = None,
        batch_size: int | None = None,
        precision: Precision = "auto",
        tensorboard: bool = False,
        resume_at: int | None = None,
    ) -> None:
        if evaluate_every is None:
            evaluate_every = EVERY_WHILE_WATCHING if watch else 1
        try:
            self._options = options = Options(
                variant=variant,
                seed=seed,
                task=task,
                higher_is_better=higher_is_better,
                evaluate_first=evaluate_first,
                evaluate_every=evaluate_every,
                watch=watch,
                metrics=metrics or Metrics(),
                batch_size=batch_size,
                precision=precision,
                resume_at=resume_at,
            )
        except ValidationError as error:
            raise ValueError(str(user_error(error, "Monitor"))) from None
        if not score and not higher_is_better:
            raise ValueError("higher_is_better=False needs a `score`, since the usual is accuracy")
        self._model, self._score, self._tensorboard = _unwrapped(model), score, tensorboard
        self._folder = Path(folder, "runs", options.folder_name).absolute()
        self._earlier_run()  # so that labels that are taken fail before any training
        if tensorboard:
            from stability_gap.monitor import boards  # noqa: F401  (an extra: fail before training)
        usual_size = first = FIRST_PART
        if not score and not isinstance(test, Mapping):
            # The fast evaluator cuts its own batches to size.
            usual_size, first = 1000, first_part(device_of(self._model).type)
        with self._undisturbed():
            self._examples = Examples(test, options.seed, options.batch_size, usual_size, first)
        count = self._examples.count
        weights = {"test_acc": np.full(count, 1 / count)}
        self._watch = Watch(weights, np.arange(count), first, higher_is_better=higher_is_better)
        self._run: Recorder | None = None
        self._board: Board | None = None
        self._iteration, self._last_scheduled, self._closed = options.resume_at or 0, 0, False

    @property
    def iteration(self) -> int:
        """The updates since the switch. Save it with a checkpoint, for `resume_at`."""
        return self._iteration

    def switch(self) -> None:
        """Score the model before its first update on the new data, or else resume its run."""
        if self._run:
            raise RuntimeError(
                "switch() was called twice; give the next task a Monitor of its own, with "
                f"task={self._options.task + 1}"
            )
        earlier = self._earlier_run()
        with self._undisturbed():
            self._scorer = self._new_scorer()
        # Scored before anything is written, so that a faulty score leaves the labels free.
        now, about = self._scored(scheduled=True), self._about()
        kept, replaced = [now], list[Row]()
        if earlier:
            require_same_run(earlier, about, now)
            kept, replaced = divided(earlier, self._options, now)
            about["resumed_at"] = [*earlier.about.get("resumed_at", []), self._iteration]
        self._run = self._begin(about, kept, replaced, is_new=not earlier)
        for row in kept:
            self._note(row)

    def step(self) -> None:
        """Call it after each update of the weights."""
        run = self._started("step")
        if self._closed:
            raise RuntimeError("step() was called after close()")
        self._iteration += 1
        if self._options.is_due(self._iteration):
            self._record(run, scheduled=self._options.is_scheduled(self._iteration))

    def close(self) -> Gap:
        """Score the last iteration in full, mark the run as finished, and measure its gap."""
        run = self._started("close")
        if not self._closed:
            if run.about["status"] != "diverged":
                if self._last_scheduled < self._iteration:
                    self._record(run, scheduled=True)
                run.update(status="ok", finished=provenance()["finished"])
            if self._board:
                self._board.close()
            run.close()
            self._closed = True
        return Run.read(run.folder).gap()

    def _earlier_run(self) -> Run | None:
        """At the switch, other processes could find what the first one has only just begun."""
        must_look = _writes() or self._options.resume_at
        return run_to_resume(self._folder, self._options) if must_look else None

    def _started(self, call: str) -> Recorder:
        if not self._run:
            raise RuntimeError(f"{call}() was called before switch(), which scores iteration 0")
        return self._run

    def _new_scorer(self) -> Accuracy | OwnScore:
        if self._score:
            return OwnScore(self._model, self._score)
        _, batch = next(self._examples.batches(slice(0, 1), device_of(self._model)))
        if isinstance(batch, Mapping) and "labels" in batch:
            return OwnScore(self._model, accuracy)
        return Accuracy(self._model, batch, self._options.precision)

    def _about(self) -> dict[str, Any]:
        name = getattr(self._score, "__name__", "score") if self._score else "accuracy"
        return {
            **provenance(),
            **self._options.model_dump(exclude_unset=True),
            "score": name if name.isidentifier() else "score",
            "model": type(self._model).__name__,
            "test_images": self._examples.count,
            "device": str(device_of(self._model)),
            "precision": self._scorer.precision,
        }

    def _begin(
        self, about: dict[str, Any], rows: list[Row], replaced: list[Row], *, is_new: bool
    ) -> Recorder:
        """Under distributed training all processes measure, and only the first one's run stays."""
        if not _writes():
            self._scratch = TemporaryDirectory()
            return Recorder(Path(self._scratch.name), about, rows, replaced)
        try:
            self._folder.mkdir(parents=True, exist_ok=not is_new)
        except FileExistsError:  # another process was faster
            raise already_recorded(self._folder, self._options) from None
        run = Recorder(self._folder, about, rows, replaced)
        if self._tensorboard:
            from stability_gap.monitor.boards import Board

            self._board = Board(run.folder, rows)
        return run

    def _scored(self, *, scheduled: bool) -> Row:
        """The present iteration's row: whole, or else of as many examples as the watch needs."""
        examples, device, found = self._examples, device_of(self._model), list[Floats]()
        with self._undisturbed(), self._scorer.each() as each:

            def score(places: Indices) -> Floats:
                batches = examples.batches(slice(places[0], places[-1] + 1), device)
                values = np.concatenate([each(batch, size) for size, batch in batches], dtype=float)
                self._require_numbers(values)
                found.append(values)
                return values[:, 0]

            if scheduled:
                score(np.arange(examples.count))
            else:
                self._watch.look(score)
        values = np.concatenate(found)
        worst = np.min if self._options.higher_is_better else np.max
        return dict(zip(self._scorer.columns, values.mean(axis=0).tolist(), strict=True)) | {
            "iteration": self._iteration,
            "scheduled": scheduled,
            "scored_images": len(values),
            "partial": len(values) < examples.count,
            "worst_example": float(worst(values[:, 0])),
        }

    def _require_numbers(self, values: Floats) -> None:
        """An infinite loss beside an accuracy is no fault: a model may mask a class."""
        if np.isnan(values).any() or np.isinf(values[:, 0]).any():
            kept = ""
            if self._run:
                self._run.update(status="diverged", diverged_at=self._iteration)
                kept = f"; the curve before it is kept in {self._run.folder}"
            raise ValueError(f"a score is NaN or infinite at iteration {self._iteration}{kept}")

    def _record(self, run: Recorder, *, scheduled: bool) -> None:
        row = self._scored(scheduled=scheduled)
        run.add(row)
        if self._board:
            self._board.add(row)
        self._note(row)

    def _note(self, row: Row) -> None:
        """All that later steps need from a row, so a resumed run is rebuilt from its curve."""
        self._watch.note_examples(np.array([row.get("worst_example", row["test_acc"])]))
        if not row["partial"]:
            self._watch.note(row)
        if row["scheduled"]:
            self._last_scheduled = int(row["iteration"])

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        """A score draws the same random numbers at every step, and none of training's.

        Training's autocast scope would cache casts of the weights that have no gradient.
        """
        device = device_of(self._model)
        with (
            keeping_random_state(device),
            seeded([self._options.seed]),
            torch.autocast(device.type, enabled=False, cache_enabled=False),
        ):
            yield


def _unwrapped(model: nn.Module) -> nn.Module:
    """A distributed wrapper would talk to the other processes.

    A compiled one would compile again for each size of batch, and cannot be folded.
    """
    if isinstance(model, nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    compiled = model._modules.get("_orig_mod")
    return model if compiled is None else _unwrapped(compiled)


def _writes() -> bool:
    return not (
        distributed.is_available() and distributed.is_initialized() and distributed.get_rank()
    )
