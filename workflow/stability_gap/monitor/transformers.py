"""The monitor as a callback of Hugging Face's Trainer."""

from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState

from stability_gap.monitor.callback import MonitorCallback


class GapCallback(MonitorCallback, TrainerCallback):  # type: ignore[misc]
    """For the Trainer on the new data. The arguments are those of `Monitor`, without the model."""

    def on_train_begin(self, _args: Any, state: TrainerState, _control: Any, **given: Any) -> None:
        self._begin(given["model"], state.stateful_callbacks)

    def on_step_end(self, _args: Any, state: TrainerState, _control: Any, **_: Any) -> None:
        self._step()
        state.stateful_callbacks.update(self._to_save())  # which each checkpoint holds

    def on_epoch_end(self, _args: Any, _state: Any, control: TrainerControl, **_: Any) -> None:
        if control.should_training_stop:  # before `load_best_model_at_end` replaces the weights
            self._close()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._close()
