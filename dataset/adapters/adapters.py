"""Hands a dataset to torch's `DataLoader`, to Hugging Face's trainers or to Ray Data."""

from typing import Any

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.secret_urls import Handover
from pixelmill.dataset.loader.loader import Loader, dataset_of, next_state_of, options_of
from pixelmill.dataset.loader.read_ahead import fetch_at_once
from pixelmill.transforms.core.config import parameters_of
from pixelmill.transforms.core.errors import ParameterError, brief
from pixelmill.transforms.core.extras import is_instance, require
from pixelmill.transforms.core.params import Count, PositiveInt, argument

# About how many samples a Ray worker makes at a time, and loses if it dies.
_BLOCK = 256


def to_torch(data: Dataset, seed: int = 0) -> Any:
    """Return a map-style torch dataset whose every pass is the next epoch of `Loader(data)`.

    It notices a new pass by itself, in a `DataLoader`'s workers too. `set_epoch(n)` chooses one.

    Args:
        data: A dataset.
        seed: As for `Loader`.
    """
    require("torch", "torch", "to_torch")
    from pixelmill.dataset.adapters.torch_dataset import TorchDataset

    data = argument("to_torch", "data", data, Dataset)
    return TorchDataset(data, argument("to_torch", "seed", seed, int))


def to_accelerate(
    data: Dataset | Loader, accelerator: Any, batch_size: int | None = None, **options: Any
) -> Any:
    """Return a loader for an Accelerate loop, in place of a `DataLoader` that was prepared.

    It gives this rank's batches as tensors on the accelerator's device. `save_state`, `load_state`,
    `skip_first_batches` and `accumulate` work with it. In a loop over it, `gather_for_metrics`
    gives each good sample once, in the dataset's order.

    Args:
        data: A dataset, to which `shard()` and `batch()` are added if it lacks them. Of a `Loader`,
            the dataset and the options are taken, and where its next pass starts.
        accelerator: The `accelerate.Accelerator`.
        batch_size: The samples in a batch of one rank. Not needed if `data` is in batches.
        **options: Those of `Loader`, such as `seed`, `on_error` and `processes`.

    Example:
        loader = ds.to_accelerate(train, accelerator, batch_size=64, on_error="skip")
    """
    _require_instance("to_accelerate", accelerator, "accelerate", "Accelerator")
    from pixelmill.dataset.adapters import batches, checkpoints
    from pixelmill.dataset.adapters.accelerate_loader import AccelerateLoader

    size = argument("to_accelerate", "batch_size", batch_size, PositiveInt | None)
    state = None
    if isinstance(data, Loader):
        options = options_of(data) | options
        state = next_state_of(data) | {"seed": options["seed"]}
        data = dataset_of(data)
    dataset: Dataset = argument("to_accelerate", "data", data, Dataset)
    on_error = options.get("on_error")
    # `model(**batch)` should get no column that the user did not ask for.
    keeps_marks = dataset.is_sharded or on_error == "replace"
    loader = AccelerateLoader(
        batches.rank_batches("to_accelerate", dataset, accelerator, size),
        accelerator,
        options,
        trim=batches.without_padding if on_error == "skip" else None,
        finish=dict if keeps_marks else batches.without_marks,
    )
    if state:
        checkpoints.restore(loader, state)
    checkpoints.register(loader)
    return loader


def feed_trainer(trainer: Any, **options: Any) -> None:
    """Make a Hugging Face `Trainer` read its pixelmill datasets with a `Loader`.

    The batch size, the seed and the ranks are the trainer's. `train` resumes exactly from a
    checkpoint, `evaluate` counts each good sample once, and `predict` keeps the dataset's order.

    Args:
        trainer: A `transformers.Trainer`, whose datasets are pixelmill's, as they are or from
            `to_torch`. It goes on reading other datasets as before.
        **options: Those of `Loader`, such as `on_error` and `processes`.

    Example:
        trainer = Trainer(model, arguments, train_dataset=train, eval_dataset=valid)
        ds.feed_trainer(trainer, on_error="skip")
    """
    _require_instance("feed_trainer", trainer, "transformers", "Trainer")
    from pixelmill.dataset.adapters.trainer import TrainerFeed

    feed = TrainerFeed(trainer, options)
    trainer.get_train_dataloader = feed.get_train_dataloader
    trainer.get_eval_dataloader = feed.get_eval_dataloader
    trainer.get_test_dataloader = feed.get_test_dataloader
    trainer.remove_callback(TrainerFeed)
    trainer.add_callback(feed)


def _require_instance(caller: str, value: Any, library: str, name: str) -> None:
    if not is_instance(value, library, name):
        raise ParameterError(f"{caller}: needs an instance of {library}.{name}; got {brief(value)}")


def to_ray(data: Dataset, epoch: int = 0, seed: int = 0) -> Any:
    """Return a Ray dataset with a row for each sample of that epoch of `Loader(data, seed=seed)`.

    Only the description is sent. Each worker reads the files itself, by the same paths.

    Args:
        data: A dataset.
        epoch: The epoch whose order and draws to give.
        seed: As for `Loader`.
    """
    ray_data = require("ray.data", "ray", "to_ray")
    data = argument("to_ray", "data", data, Dataset)
    epoch, seed = argument("to_ray", "epoch", epoch, Count), argument("to_ray", "seed", seed, int)
    if any(
        part.name == "shard" and None in parameters_of(part).values() for part in data.walk_chain()
    ):
        raise ParameterError("to_ray: Ray deals the work out itself; leave out shard()")
    step = max(_BLOCK // (data.full_batch_size or 1), 1)
    rows = ray_data.range(len(data), override_num_blocks=max(-(-len(data) // step), 1))
    return rows.map_batches(
        _RayWorker,
        fn_constructor_args=((Handover(), data), epoch, seed, data.sample_fingerprint()),
        batch_size=None,
        compute=ray_data.ActorPoolStrategy(min_size=1, max_size=None),
    )


class _RayWorker:
    """Turns row numbers into samples. Draws depend on the numbers, not on how Ray groups them."""

    def __init__(self, sent: tuple[Any, Dataset], epoch: int, seed: int, fingerprint: str) -> None:
        self._data = sent[1]
        self._epoch = Epoch(epoch, seed)
        self._expected: str | None = fingerprint

    def __call__(self, block: dict[str, Any]) -> dict[str, Any]:
        # Checked here, since Ray restarts for ever a worker that fails in its constructor.
        if self._expected and self._expected != self._data.sample_fingerprint():
            raise ParameterError(
                f"to_ray: a worker finds other samples than the driver in {self._data!r}. "
                "Every machine must have the same files under the same paths."
            )
        self._expected = None
        columns: dict[str, list[Any]] = {}
        for item in fetch_at_once(self._data, block["id"].tolist(), self._epoch):
            for name, value in item.items():
                columns.setdefault(name, []).extend(
                    value if self._data.full_batch_size else [value]
                )
        return columns
