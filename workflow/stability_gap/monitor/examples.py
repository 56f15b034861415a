"""A user's test set as fixed batches, in one shuffled order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SubsetRandomSampler,
)

from stability_gap.data.randomness import seeded
from stability_gap.engine.watch import parts

KEPT_BYTES = 2_000_000_000  # of a loader's batches. The rest are read again each time.
Take = Callable[[list[int]], Any]  # makes the batch of these examples


class Examples:
    """Each example is always in the same batch, so a watched score is exactly the whole one."""

    def __init__(
        self, test: Any, seed: int, batch_size: int | None, usual_size: int, first_part: int
    ) -> None:
        if isinstance(test, Dataset) or hasattr(test, "__getitems__"):  # as Hugging Face's have
            test = DataLoader(test, usual_size)
        self._room, self._kept = 0, dict[int, Any]()
        if isinstance(test, DataLoader) and test.batch_sampler is not None:
            self.count, self._take, usual_size = _of_loader(test)
            self._room = KEPT_BYTES
        else:
            self.count, self._take = _of_tensors(test)
        if not self.count:
            raise ValueError("the test set is empty")
        self._order = np.random.default_rng(seed).permutation(self.count).tolist()
        self._size, self._parts = batch_size or usual_size, list(parts(self.count, first_part))

    def batches(self, within: slice, device: torch.device) -> Iterator[tuple[int, Any]]:
        """Each batch of the `parts` that begin `within` these places, with its length.

        They are copies, which a score may change.
        """
        for part in self._parts:
            if within.start <= part.start < within.stop:
                for start in range(part.start, part.stop, self._size):
                    stop = min(start + self._size, part.stop)
                    batch = self._batch(start, stop)
                    yield stop - start, _mapped(lambda x: x.to(device, copy=True), batch)

    def _batch(self, start: int, stop: int) -> Any:
        if start in self._kept:
            return self._kept[start]
        if not self._room:
            return self._take(self._order[start:stop])
        with seeded([start]):  # so that a random transform or mask is the same at every step
            batch = self._take(self._order[start:stop])
        sizes: list[int] = []
        _mapped(lambda tensor: sizes.append(tensor.nbytes), batch)
        if sum(sizes) < self._room:
            self._kept[start], self._room = batch, self._room - sum(sizes)
        return batch


def _of_loader(loader: DataLoader[Any]) -> tuple[int, Take, int]:
    """Its examples, however it orders them or shares them out, and its batch size."""
    dataset: Any = loader.dataset
    batcher: Any = loader.batch_sampler
    batcher = getattr(batcher, "batch_sampler", batcher)  # within Accelerate's shard
    sampler = getattr(batcher, "sampler", None)
    # A sampler is not run if that can be helped: training may draw from its generator too.
    members: Sequence[int]
    if isinstance(dataset, IterableDataset):
        dataset = list(dataset)
        members = range(len(dataset))
    elif isinstance(sampler, RandomSampler | DistributedSampler):
        members = range(len(dataset))
    elif isinstance(sampler, SubsetRandomSampler):
        members = sorted(map(int, sampler.indices))
    else:
        members = sorted(chain(*batcher))
    size = getattr(batcher, "batch_size", None) or max(map(len, batcher), default=1)

    def take(places: list[int]) -> Any:
        return loader.collate_fn([dataset[members[place]] for place in places])

    return len(members), take, size


def _of_tensors(test: Any) -> tuple[int, Take]:
    """One batch that holds every example, or else an iterable of batches."""
    arrays = (Tensor, np.ndarray)
    whole = isinstance(test, (Mapping, *arrays)) or (
        isinstance(test, tuple | list) and len(test) and isinstance(test[0], arrays)
    )
    try:
        batches = [test] if whole else list(test)
        if not batches:
            raise ValueError("it is empty")
        names = list(batches[0]) if isinstance(batches[0], Mapping) else None
        pieces = zip(*(_columns(batch, names) for batch in batches), strict=True)
        columns = list(map(_joined, pieces))
        lengths = [len(column) for column in columns]
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            "the test set must be tensors with a row for each example, or a DataLoader, which "
            f"also takes a list of examples: {error}"
        ) from None
    if len(set(lengths)) > 1:
        raise ValueError(f"the test set's tensors differ in length: {lengths}")
    alone = isinstance(batches[0], arrays)

    def take(places: list[int]) -> Any:
        taken = tuple(column[places] for column in columns)
        return dict(zip(names, taken, strict=True)) if names else taken[0] if alone else taken

    return max(lengths, default=0), take


def _columns(batch: Any, names: list[Any] | None) -> list[Tensor]:
    if isinstance(batch, Tensor | np.ndarray):
        batch = [batch]
    return list(map(torch.as_tensor, [batch[name] for name in names] if names else batch))


def _joined(tensors: tuple[Tensor, ...]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)


def _mapped(change: Callable[[Tensor], object], batch: Any) -> Any:
    """`batch` in the same containers, with each tensor changed."""
    if isinstance(batch, Tensor):
        return change(batch)
    if isinstance(batch, Mapping):
        changed: Any = copy(batch)
        changed.update({name: _mapped(change, value) for name, value in batch.items()})
        return changed
    if isinstance(batch, tuple | list):
        items = [_mapped(change, item) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    return batch
