"""Stages that decide which samples an epoch has, and in what order."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.base import Dataset, Stage, step
from pixelmill.dataset.epoch import Epoch
from pixelmill.transforms.params import Count
from pixelmill.transforms.rng import Rng, key_of
from pixelmill.transforms.sample import Sample
from pixelmill.transforms.workers import Workers


@step("shuffle")
class Shuffle(Stage):
    """See `Dataset.shuffle`."""

    seed: int = 0

    @property
    def _is_random(self) -> bool:
        return True

    def _order(self, epoch: Epoch) -> NDArray[np.int64]:
        return Rng(key_of(epoch.seed, self.seed, epoch.number)).permutation(len(self.data))

    def _get(self, row: Any, place: Any, epoch: Epoch) -> Sample:
        order = epoch.once(self, self._order)
        return self.data._get(order.item(row) if type(row) is int else order[row], place, epoch)


@step("at_epoch")
class AtEpoch(Stage):
    """See `Dataset.at_epoch`."""

    epoch: Count
    seed: int = 0

    @cached_property
    def _random_stages(self) -> tuple[Dataset, ...]:
        return ()

    @cached_property
    def _fixed(self) -> Epoch:
        return Epoch(self.epoch, self.seed, Workers(0))

    def _get(self, row: Any, place: Any, epoch: Epoch) -> Sample:
        fixed = epoch.once(self, lambda outer: replace(self._fixed, workers=outer.workers))
        sample = self.data._get(row, row, fixed)
        if self._batch_size:  # later maps draw by the batch's place in their own epoch
            sample.places = sample.places + (place - row) * self._batch_size
        return sample
