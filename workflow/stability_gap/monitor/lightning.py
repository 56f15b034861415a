"""The monitor as a callback of Lightning."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from stability_gap.monitor.callback import MonitorCallback


class GapCallback(MonitorCallback, Callback):  # type: ignore[misc]
    """For the `fit` on the new data. The arguments are those of `Monitor`, without the model."""

    def setup(self, *_: Any, **__: Any) -> None:
        self._saved: dict[str, Any] = {}

    def on_load_checkpoint(self, _trainer: Any, _module: Any, checkpoint: dict[str, Any]) -> None:
        self._saved = checkpoint.get("stability_gap", {})

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._begin(module, self._saved)
        self._updates = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step > self._updates:  # or gradients are still being accumulated
            self._updates = trainer.global_step
            self._step()

    def on_save_checkpoint(self, _trainer: Any, _module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault("stability_gap", {}).update(self._to_save())

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._close()
