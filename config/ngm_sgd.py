"""NGM-SGD (Rodriguez-Garcia et al., arXiv 2507.14056), as `tuning.yaml` tries it.

The gain scales the head's bias too, so it changes no prediction, and the optimiser is the study's.
"""

import torch
from torch.nn import functional as F

from stability_gap.api import Method


class NGM(Method):
    """A gain on the logits, which rises with each batch's entropy and decays towards 1."""

    def __init__(self, drive: float = 0.2, decay: float = 0.9) -> None:
        super().__init__()
        self.drive, self.decay = drive, decay
        self.register_buffer("gain", torch.ones(()))

    def loss(self, model, batch):
        logits = self.gain * model(batch.inputs)
        entropy = torch.special.entr(logits.detach().softmax(1)).sum(1).mean()
        self.gain = self.decay * self.gain + (1 - self.decay) + self.drive * entropy
        return F.cross_entropy(logits, batch.targets)
