"""A rank's batches for a training framework, and the rows in them that only fill up a step."""

from itertools import compress
from numbers import Real
from typing import Any

import torch

from pixelmill.dataset.core.base import Dataset
from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.roles import OF_OBJECTS, Roles


def rank_batches(
    caller: str, data: Dataset, accelerator: Any, size: int | None, drop: bool = False, **batch: Any
) -> Dataset:
    """Add the `shard` and `batch` stages that `data` lacks, and check those that it has."""
    if data.is_stream:
        raise ParameterError(
            f"{caller}: needs a dataset with a length, so that all ranks take the same steps. "
            "Iterate over a Stream with ds.Loader(data), or use a source with random access."
        )
    ranks = accelerator.process_index, accelerator.num_processes
    config = accelerator.parallelism_config
    if config and config.non_data_parallel_size > 1:
        raise ParameterError(shared_batch_text(caller))
    if size and accelerator.split_batches:
        if size % ranks[1]:
            raise ParameterError(
                f"{caller}: split_batches needs a batch size that {ranks[1]} ranks divide; "
                f"got {size}"
            )
        size //= ranks[1]
    if not (data.is_sharded or data.full_batch_size):
        data = data.shard(*ranks, remainder="drop" if drop else "pad")
    if data.shard_ranks != ranks:
        raise ParameterError(
            f"{caller}: this is rank {ranks[0]} of {ranks[1]}, but the data is the share of rank "
            f"{data.shard_ranks[0]} of {data.shard_ranks[1]}. Leave out shard() and batch(), or "
            "put shard(accelerator.process_index, accelerator.num_processes) before batch()."
        )
    if ranks[1] > 1 and shard_remainder(data) == "uneven":
        raise ParameterError(
            f"{caller}: with shard(remainder='uneven'), ranks would take different numbers of "
            "steps and wait for each other for ever. Use 'pad', which metrics leave out, or 'drop'."
        )
    if not data.full_batch_size:
        if size is None:
            raise ParameterError(f"{caller}: the data is not in batches; give a batch_size")
        return data.batch(size, drop, **batch)
    if size not in (None, data.full_batch_size):
        raise ParameterError(
            f"{caller}: the data is in batches of {data.full_batch_size}, but the batch size "
            f"for each rank is {size}. Make them equal, or leave out batch()."
        )
    return data


def shared_batch_text(caller: str) -> str:
    """Say why ranks that work on one batch together are refused."""
    return (
        f"{caller}: gives each rank batches of its own, which tensor, context and sequence "
        "parallelism cannot use. With those, use ds.to_torch(data)."
    )


def shard_remainder(data: Dataset) -> str | None:
    """Return what the data's `shard` does with samples that do not divide, if it has one."""
    return getattr(_stage(data, "shard"), "remainder", None)


def sample_count(batches: Dataset) -> int:
    """Count an epoch's samples over all ranks, without padding."""
    stage = _stage(batches, "shard")
    return len((_stage(batches, "batch") if stage is None else stage).data)


def is_stacked(batches: Dataset) -> bool:
    """Say whether the user has left it to pixelmill to make arrays of a batch's columns."""
    return getattr(_stage(batches, "batch"), "collate", None) in ("stack", "pad")


def _stage(data: Dataset, name: str) -> Any:
    return next((part for part in data.walk_chain() if part.name == name), None)


def row_count(batch: dict[str, Any]) -> int:
    """Count the samples of a batch, by the first column that has rows."""
    columns: list[Any] = [batch.get("index"), *batch.values()]
    return next((shape[0] for shape in map(_shape, columns) if shape), 1)


def _shape(column: Any) -> tuple[int, ...]:
    return (len(column),) if isinstance(column, list) else tuple(getattr(column, "shape", ()))


def with_stacked_labels(batch: dict[str, Any], roles: Roles) -> dict[str, Any]:
    """Stack `labels` if its rows have one shape, and there are no objects for it to belong to.

    `batch` lists it, as the classes of an image's objects. Models call any target so.
    """
    labels = batch.get("labels")
    if not isinstance(labels, list) or roles.named(batch, *OF_OBJECTS):
        return batch
    rows = [torch.tensor(row) if _is_numbers(row) else row for row in labels]
    if not all(map(torch.is_tensor, rows)) or len({row.shape for row in rows}) != 1:
        return batch
    return batch | {"labels": torch.stack(rows)}


def _is_numbers(row: Any) -> bool:
    return isinstance(row, list | tuple) and all(isinstance(one, Real) for one in row)


def without_marks(batch: dict[str, Any]) -> dict[str, Any]:
    """Leave out the column `padded`."""
    return {name: column for name, column in batch.items() if name != "padded"}


def without_padding(batch: dict[str, Any]) -> dict[str, Any]:
    """Leave out the rows that are marked `padded`.

    A batch stays whole if nothing would be left, since every rank must take every step, or if a
    column has no row for each sample.
    """
    keep = ~torch.as_tensor(batch["padded"]).cpu()
    if keep.all() or not keep.any() or not _has_rows(batch, len(keep)):
        return batch
    return {name: _rows(column, keep.tolist()) for name, column in batch.items()}


def _has_rows(column: Any, count: int) -> bool:
    if isinstance(column, dict):
        return all(_has_rows(part, count) for part in column.values())
    return _shape(column)[:1] == (count,)


def _rows(column: Any, keep: list[bool]) -> Any:
    if isinstance(column, dict):
        return {name: _rows(part, keep) for name, part in column.items()}
    return list(compress(column, keep)) if isinstance(column, list) else column[keep]
