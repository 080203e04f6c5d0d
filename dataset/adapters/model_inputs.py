"""Makes a model's inputs of samples. Worker processes import this, so it needs no transformers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pixelmill.dataset.loader.iteration import Item
from pixelmill.transforms.core.roles import BOOKKEEPING


@dataclass(frozen=True)
class ModelColumns:
    """Chooses the columns for a model that takes the names `taken`."""

    taken: frozenset[str]
    only_taken: bool

    def model_inputs(self, batch: Item) -> Item:
        """Do to a batch what Hugging Face's default collator does to samples."""
        chosen = self._chosen(self._renamed(batch))
        inputs = {k: v for k, v in chosen.items() if k in self.taken or not is_text(v)}
        for name in ("label", "label_ids"):
            if name in inputs and "labels" not in inputs:
                labels = inputs.pop(name)
                if torch.is_tensor(labels):
                    labels = labels.float() if labels.is_floating_point() else labels.long()
                inputs["labels"] = labels
        return inputs

    def collate(self, collator: Callable[..., Any], samples: list[Item]) -> Item:
        """Call the user's collator on samples of tensors, and keep the column `padded`."""
        named = map(self._renamed, samples) if self.only_taken else samples
        chosen = [{k: _tensor(v) for k, v in self._chosen(one).items()} for one in named]
        batch = dict(collator(chosen))
        if "padded" in samples[0]:
            batch["padded"] = np.array([one["padded"] for one in samples])
        return batch

    def _renamed(self, columns: Item) -> Item:
        if "image" in columns.keys() - self.taken and "pixel_values" in self.taken - columns.keys():
            return {"pixel_values" if k == "image" else k: v for k, v in columns.items()}
        return columns

    def _chosen(self, columns: Item) -> Item:
        return {
            name: value
            for name, value in columns.items()
            if name in self.taken or not (self.only_taken or name in BOOKKEEPING)
        }


def is_text(column: Any) -> bool:
    """Say whether a column of a batch is a list of strings."""
    return isinstance(column, list) and all(isinstance(item, str) for item in column)


def _tensor(value: Any) -> Any:
    is_numeric = isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "buif"
    return torch.from_numpy(np.require(value, requirements=["C", "W"])) if is_numeric else value
