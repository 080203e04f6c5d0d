"""Gives Hugging Face's `Trainer` our loaders. Only `feed_trainer` imports this."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from transformers import DefaultDataCollator, TrainerCallback, default_data_collator

from pixelmill.dataset.adapters.accelerate_loader import AccelerateLoader
from pixelmill.dataset.adapters.batches import (
    rank_batches,
    shared_batch_text,
    without_marks,
    without_padding,
)
from pixelmill.dataset.adapters.model_inputs import ModelColumns, is_text
from pixelmill.dataset.adapters.torch_dataset import TorchDataset
from pixelmill.dataset.adapters.wrappers import unwrapped
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.loader.iteration import Item
from pixelmill.dataset.loader.loader import Loader
from pixelmill.dataset.order.epochs import is_shuffled
from pixelmill.transforms.core.errors import ParameterError, warn

_NAME = "feed_trainer"


class TrainerFeed(TrainerCallback):  # type: ignore[misc]
    """Answers a trainer's calls for loaders, and leaves other libraries' datasets to it."""

    def __init__(self, trainer: Any, options: Mapping[str, Any]) -> None:
        self._trainer = trainer
        self._options = options
        # By its use: a loader, and what it was made from. A kept one keeps its crop index.
        self._loaders: dict[Any, tuple[AccelerateLoader, Any]] = {}
        self._reported: set[str] = set()
        evaluated = trainer.eval_dataset
        named = evaluated.values() if isinstance(evaluated, dict) else [evaluated]
        given = [data for data in (trainer.train_dataset, *named) if data is not None]
        if given and not any(map(_is_pixelmill_data, given)):
            warn(
                f"{_NAME}: has no effect on a {type(given[0]).__name__}. Give the trainer a "
                "pixelmill dataset, with split() or concat() in place of torch's wrappers."
            )

    def get_train_dataloader(self) -> Any:
        trainer = self._trainer
        if not _is_pixelmill_data(trainer.train_dataset):
            return type(trainer).get_train_dataloader(trainer)
        # Only this follows `auto_find_batch_size`.
        return self._loader("train", None, trainer.train_dataset, trainer._train_batch_size)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        trainer, name = self._trainer, eval_dataset if isinstance(eval_dataset, str) else None
        data = trainer.eval_dataset if eval_dataset is None else eval_dataset
        data = data if name is None else trainer.eval_dataset[name]
        if not _is_pixelmill_data(data):
            return type(trainer).get_eval_dataloader(trainer, eval_dataset)
        return self._evaluation_loader("evaluate", name, data)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not _is_pixelmill_data(test_dataset):
            return type(self._trainer).get_test_dataloader(self._trainer, test_dataset)
        return self._evaluation_loader("predict", None, test_dataset)

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        # A trainer that resumes in mid-epoch sets the epoch on a copy of the loader, if at all.
        if isinstance(loader := parts["train_dataloader"], AccelerateLoader):
            batches, each = max(len(loader), 1), args.gradient_accumulation_steps
            epoch, steps = divmod(state.global_step, -(-batches // each))
            loader.set_epoch(epoch)
            resumed_at = epoch + steps * each / batches
            if state.global_step and abs(resumed_at - state.epoch) > 0.99 * each / batches:
                warn(
                    f"{_NAME}: the checkpoint is from epoch {state.epoch:.2f}, but the trainer "
                    f"counts steps, and goes on from epoch {resumed_at:.2f}. To resume exactly, "
                    "keep the data, and keep ranks * batch size * gradient_accumulation_steps."
                )

    def on_train_end(self, *arguments: Any, **parts: Any) -> None:
        if isinstance(loader := parts["train_dataloader"], AccelerateLoader):
            loader.close()

    def on_epoch_end(self, *arguments: Any, **parts: Any) -> None:
        self._report_bad_samples()

    def on_evaluate(self, *arguments: Any, **parts: Any) -> None:
        self._report_bad_samples()

    def _report_bad_samples(self) -> None:
        errors = (str(error) for loader, _ in self._loaders.values() for error in loader.errors)
        if new := [text for text in errors if text not in self._reported]:
            self._reported.update(new)
            warn("\n  ".join([f"{_NAME}: bad samples were passed over:", *new]))

    def _evaluation_loader(self, use: str, name: str | None, data: Any) -> AccelerateLoader:
        trainer = self._trainer
        loader = self._loader(use, name, data, trainer.args.eval_batch_size)
        loader.set_epoch(0)
        # `Seq2SeqTrainer` has just chosen a function that keeps the padding.
        trainer.gather_function = partial(
            trainer.accelerator.gather_for_metrics,
            use_gather_object=trainer.args.eval_use_gather_object,
        )
        return loader

    def _loader(self, use: str, name: str | None, data: Any, size: int) -> AccelerateLoader:
        trainer = self._trainer
        seed = trainer.args.seed if trainer.args.data_seed is None else trainer.args.data_seed
        data, options = unwrapped(data)
        options["seed"] = seed + options.get("seed", 0)
        made_from = (id(data), size, options, trainer.accelerator, trainer.data_collator)
        loader, before = self._loaders.get((use, name), (None, None))
        if loader is None or before != made_from:
            loader = self._make_loader(use, data, size, {**options, **self._options})
            self._loaders[use, name] = loader, made_from
        return loader

    def _make_loader(self, use: str, data: Dataset, size: int, options: Item) -> AccelerateLoader:
        trainer, args = self._trainer, self._trainer.args
        if use == "train":
            whole_step = size * args.gradient_accumulation_steps * args.world_size
            if trainer.get_total_train_batch_size(args) != whole_step:
                raise ParameterError(shared_batch_text(_NAME))
            data = _in_training_order(data, args)
        elif use == "predict":  # with a row missing, the later ones would pass for other samples'
            options |= {"on_error": "raise"}
        columns = ModelColumns(_parameters(trainer), args.remove_unused_columns)
        collator = trainer.data_collator
        stacks = collator is default_data_collator or type(collator) is DefaultDataCollator
        if not stacks and data.full_batch_size:
            raise ParameterError(
                f"{_NAME}: the data is in batches already, so the trainer's data_collator would "
                "not be called. Leave out batch(), or pass transformers.default_data_collator."
            )
        collate = "stack" if stacks else partial(columns.collate, collator)
        drop = use == "train" and args.dataloader_drop_last
        skips = options.get("on_error") == "skip"
        return AccelerateLoader(
            rank_batches(_NAME, data, trainer.accelerator, size, drop, collate=collate),
            trainer.accelerator,
            options,
            trim=_for_evaluation if use != "train" else without_padding if skips else None,
            finish=columns.model_inputs if stacks else without_marks,
        )


def _is_pixelmill_data(data: Any) -> bool:
    return isinstance(data, Dataset | TorchDataset | Loader)


def _for_evaluation(batch: Item) -> Item:
    """Take out the padding, since the loss is a mean over the batch."""
    # The trainer calls on all ranks for each tensor in a list, such as a detector's labels.
    has_lists = any(isinstance(one, list) and not is_text(one) for one in batch.values())
    return batch if has_lists else without_padding(batch)


def _in_training_order(data: Dataset, args: Any) -> Dataset:
    """Shuffle as the trainer would, unless the chain has an order of its own."""
    strategy = getattr(args, "train_sampling_strategy", "random")
    if strategy not in ("random", "sequential"):
        raise ParameterError(
            f"{_NAME}: train_sampling_strategy must be 'random' or 'sequential'; got {strategy!r}"
        )
    if strategy == "sequential" or data.is_stream or is_shuffled(data):
        return data
    if data.is_sharded or data.full_batch_size or data.group_size:
        raise ParameterError(
            f"{_NAME}: the training data is never shuffled as a whole. Put shuffle() after any "
            "concat(), and before group(), shard() and batch(). To keep the order, set "
            "train_sampling_strategy='sequential'."
        )
    return data.shuffle()


def _parameters(trainer: Any) -> frozenset[str]:
    """Return the names of the columns that the trainer's model takes."""
    model = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
    if hasattr(model, "get_base_model"):  # PEFT's wrapper takes any name
        model = model.get_base_model()
    names = inspect.signature(model.forward).parameters
    return frozenset([*names, *trainer.label_names, "label", "label_ids"])
