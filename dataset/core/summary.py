"""What `print(data)` and a notebook show of a dataset."""

from itertools import pairwise
from typing import TYPE_CHECKING

from pixelmill.transforms.core.config import parameters_of, typed_call
from pixelmill.transforms.core.errors import PixelmillError, brief
from pixelmill.transforms.core.printing import WIDTH, Text, after, in_lines

if TYPE_CHECKING:
    from pixelmill.dataset.core.base import Dataset

# The stages whose length is plain arithmetic. To count others could run the user's code on every
# sample, as for `filter`, or settle the rank before torch.distributed has started, as for `shard`.
_COUNTED = {
    *("at_epoch", "batch", "cache", "combine", "concat", "limit", "map", "rename", "repeat"),
    *("mix", "select", "shuffle", "skip", "split", "subset", "take", "zip"),
}
_MOST_STAGES, _MOST_COLUMNS, _MOST_CLASSES = 16, 20, 5


def summary(data: "Dataset") -> str:
    """Return a dataset's steps, its length, its classes and its columns. No image is decoded."""
    steps = [data]
    while steps[0].parent_datasets and steps[0].name != "mix":
        steps.insert(0, steps[0].parent_datasets[0])
    stages = [in_lines(after(".", typed_call(s, s.name)), "  ") for s in steps[1:][-_MOST_STAGES:]]
    if len(steps) - 1 > _MOST_STAGES:
        stages.insert(0, f"  ... {len(steps) - 1 - _MOST_STAGES:,} more stages")
    lines = [in_lines(_source(steps[0])), *stages]
    try:
        lines += [_length(steps), *_classes(data), *_columns(data)]
    except (PixelmillError, OSError) as error:  # printing is how one looks into such a failure
        lines.append(f"cannot be read: {error}")
    return "\n".join(lines)


def _source(source: "Dataset") -> Text:
    # Those that hold a user's arrays or objects say for themselves what to print.
    return repr(source) if "__repr__" in vars(type(source)) else typed_call(source, source.name)


def _is_counted(data: "Dataset") -> bool:
    return all(
        not step.parent_datasets
        or (step.name in _COUNTED and not parameters_of(step).get("stratify"))
        for step in data.walk_chain()
    )


def _length(steps: list["Dataset"]) -> str:
    data = steps[-1]
    change = ", different in each epoch" * bool(data.random_stages)
    if data.is_stream:
        return "a stream, which has no length"
    if _is_counted(data):
        return _count(data) + change
    for step, following in reversed(list(pairwise(steps))):
        if _is_counted(step):
            return f"{_count(step)} before {following.name}(){change}"
    return f"not counted yet{change}"


def _count(data: "Dataset") -> str:
    if size := data.full_batch_size:
        return f"{len(data):,} batch{'es' * (len(data) != 1)} of up to {size:,}"
    return f"{len(data):,} sample{'s' * (len(data) != 1)}"


def _classes(data: "Dataset") -> list[str]:
    if not (names := list(getattr(data, "classes", None) or ())):
        return []
    shown = ", ".join(map(brief, names[:_MOST_CLASSES])) + ", ..." * (len(names) > _MOST_CLASSES)
    return [f"{len(names):,} class{'es' * (len(names) != 1)}: {shown}"]


def _columns(data: "Dataset") -> list[str]:
    specs = list(data.spec.items())
    shown = [(name[: WIDTH // 2], spec) for name, spec in specs[:_MOST_COLUMNS]]
    width = max((len(name) for name, _ in shown), default=0)
    lines = [f"  {name:{width}}  {spec}" for name, spec in shown]
    more = [f"  ... {len(specs):,} in all"] * (len(specs) > _MOST_COLUMNS)
    return ["columns of a sample:", *lines, *more] if lines else []
