"""What the YAML at the head of a Hugging Face repository's README says of its data."""

import re
from typing import Any

from pixelmill.dataset import storage
from pixelmill.dataset.sources.hub_layout import CARDS, Repository
from pixelmill.transforms.core.errors import DataError, ParameterError

_HEAD = re.compile(r"\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)


class Card:
    """One config of a repository. `names` are those at its top.

    The Hub's own conversions, which are `converted`, have no README but a folder for each config.
    """

    def __init__(
        self, repository: Repository, names: set[str], config: str | None, *, converted: bool
    ) -> None:
        facts: dict[str, Any] = {"configs": _converted(repository)} if converted else {}
        for name in CARDS:
            if name in names:
                facts |= _read(repository.location(name))
        configs = _by_config(facts.get("configs")) or {"default": {}}
        defaults = [
            name
            for name, own in configs.items()
            if len(configs) == 1 or name == "default" or own.get("default")
        ]
        if config is None and len(defaults) == 1:
            config = defaults[0]
        self.name = repository.choose("config", config, configs)
        self.config = configs[self.name]
        self._info = _by_config(facts.get("dataset_info")).get(self.name, {})
        if self.config.get("filters"):
            raise ParameterError(
                f"HuggingFace: the config {self.name!r} of {repository.title!r} has `filters`, "
                "which are not applied. Read its files with ds.Parquet, and use filter()."
            )
        # As in `datasets`, the first holds for all formats, and the second for no image folder.
        self.own_features = _features(self.config.get("features"))
        self.features = self.own_features or _features(self._info.get("features"))

    def count(self, split: str) -> int | None:
        """Return the number of a split's samples, if it is published."""
        for entry in _entries(self._info.get("splits")):
            if str(entry.get("name")) == split and isinstance(entry.get("num_examples"), int):
                return int(entry["num_examples"])
        return None


def _features(listed: Any) -> dict[str, Any]:
    """Return the columns that are images or classes, described as a Parquet file would."""
    found: dict[str, Any] = {}
    for entry in _entries(listed):
        name, kind = str(entry.get("name")), entry.get("dtype")
        if kind == "image" or (isinstance(kind, dict) and "image" in kind):
            found[name] = {"_type": "Image"}
        elif isinstance(kind, dict) and isinstance(label := kind.get("class_label"), dict):
            names = label.get("names")
            if isinstance(names, dict):  # numbered, as in {"0": "cat", "1": "dog"}
                names = [names[key] for key in sorted(names, key=lambda n: str(n).zfill(20))]
            found[name] = {"_type": "ClassLabel", "names": names}
    return found


def _converted(repository: Repository) -> list[dict[str, Any]]:
    """Return the configs of files that are named config/split/0000.parquet."""
    configs: dict[str, dict[str, str]] = {}
    for config, split, *_ in (
        name.split("/") for name in repository.below() if name.count("/") > 1
    ):
        configs.setdefault(config, {})[split] = f"{config}/{split}/*.parquet"
    return [{"config_name": name, "data_files": splits} for name, splits in configs.items()]


def _read(location: str) -> dict[str, Any]:
    import yaml

    text = storage.read(location).decode("utf-8-sig", "replace")
    if location.endswith(".md"):
        text = head[1] if (head := _HEAD.match(text)) else ""
    try:
        facts = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise DataError(f"cannot read its YAML: {error}", path=storage.shown(location)) from error
    return facts if isinstance(facts, dict) else {}


def _entries(value: Any) -> list[dict[str, Any]]:
    """Return the dicts of a YAML list, for which a single one may stand."""
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


def _by_config(value: Any) -> dict[str, dict[str, Any]]:
    return {str(entry.get("config_name", "default")): entry for entry in _entries(value)}
