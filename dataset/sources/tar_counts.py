"""How many samples each shard has, where a dataset says so beside its shards."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pixelmill.dataset import storage
from pixelmill.transforms.core.errors import raise_if_machine_fault

# Of open_clip; of timm, under either name; and of wids.
_NAMES = ("sizes.json", "_info.json", "info.json", "shardindex.json")
_ENDING = re.compile(r"\.(tar|tar\.gz|tgz)$", re.I)


class Published(NamedTuple):
    """A shard's number of samples, and the file that says so."""

    samples: int
    file: str


def published_counts(shards: list[str]) -> list[Published] | None:
    """Return the count of each shard, if all have one."""
    folders: dict[str, list[str]] = {}
    for shard in shards:
        folders.setdefault(os.path.dirname(shard), []).append(shard)
    found: dict[str, Published] = {}
    for folder, own in folders.items():
        if not (counts := _of_folder(folder, own) or _of_each(own)):
            return None
        found.update(zip(own, counts, strict=True))
    return [found[shard] for shard in shards]


def _of_folder(folder: str, shards: list[str]) -> list[Published] | None:
    files = [os.path.join(folder, name) for name in _NAMES]
    for file, content in zip(files, storage.parallel_map(_load, files), strict=True):
        counts: dict[str, Any] = {}
        # These are common names, and so the file may well be about something else.
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            counts = {os.path.basename(name): count for name, count in _listed(content)}
        found = [counts.get(os.path.basename(shard)) for shard in shards]
        if all(map(_is_count, found)):
            return [Published(int(count or 0), file) for count in found]
    return None


def _listed(content: Any) -> Iterator[tuple[str, Any]]:
    if "splits" in content:
        for split in content["splits"].values():
            yield from zip(split["filenames"], split["shard_lengths"], strict=True)
    elif "shardlist" in content:
        yield from ((shard["url"], shard["nsamples"]) for shard in content["shardlist"])
    else:
        yield from content.items()


def _of_each(shards: list[str]) -> list[Published] | None:
    """Return the counts from the file that img2dataset writes for each shard."""

    def look(shard: str) -> Published | None:
        content = _load(file := _ENDING.sub("", shard) + "_stats.json")
        count: Any = content.get("successes") if isinstance(content, dict) else None
        return Published(int(count), file) if _is_count(count) else None

    found = storage.parallel_map(look, shards, progress="Counting") if look(shards[0]) else [None]
    return [one for one in found if one] if all(found) else None


def _is_count(value: Any) -> bool:
    return type(value) in (int, str) and str(value).isdecimal() and len(str(value)) < 10


def _load(file: str) -> Any:
    try:
        return json.loads(storage.read(file))
    except storage.RefusedError:  # as a bucket answers for a missing file, if we may not list it
        return None
    except (OSError, ValueError, RecursionError) as error:
        raise_if_machine_fault(error)
        return None
