"""Lists the public API as lines, such that a compatible change only adds lines.

So a call has one line for its required parameters, and one for each optional parameter.
"""

import argparse
import dataclasses
import inspect
import re

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.arguments import _make_parser
from pixelmill.dataset.loader.loader import Sampler
from pixelmill.dataset.loader.statistics import Statistics
from pixelmill.exporting import Written
from pixelmill.transforms.engine.trace import Draw, TracedStep

MODULES = {"pixelmill": pixelmill, "T": T, "ds": ds, "serialization": serialization}
# Users get these from calls, and never make them.
RESULTS = (Draw, Sampler, Statistics, TracedStep, Written, T.TensorOp, T.Trace)
SPECIAL = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
# Their members are listed once, and not again for each subclass that has them unchanged.
BASES = (T.Operation, T.GeometricOp, T.ValueOp, T.BatchOp, ds.Dataset)
# The engine's own interface to ops and datasets, which docs/architecture.md describes. Users are
# not offered it.
ENGINE = {
    *("as_crossing", "check_order", "combine_batches", "keeps_batch", "map_images", "needs_pixels"),
    *("op_runner", "plan_batch", "split_batch", "takes_batches", "without_fusion"),
    *("argument_columns", "built_op", "combined_schema", "infer_schema", "inner_ops"),
    *("results_type", "walk_steps"),
    *("class_noun", "class_registry", "from_saved_form", "to_saved_form"),
    *("columns_at_hand", "count_steps", "epoch_place", "fetch_items", "fetch_one", "fetch_rows"),
    *("full_batch_size", "is_sharded", "parent_datasets", "random_stages", "rows_per_fetch"),
    *("sample_fingerprint", "sample_schema", "shard_ranks", "spare_row", "walk_chain"),
    *("group_size", "lane_count", "parent_requests"),
    *("combines_rows", "first_steps", "for_batch", "is_bookkeeping", "leaves_masks"),
    *("check_result", "count_pieces", "loses_geometry", "may_warp", "op_at", "stacked_size"),
    *("is_stream", "item_place", "open_stream", "resumed", "state_for_processes"),
    *("bytes_per_sample", "is_remote", "random_access_cost", "read_ahead", "spans"),
    *("stop_reading_ahead", "values_in"),
    *("begin_run", "deliver_item"),
}


def api_lines():
    public = {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in MODULES.items()
        for name in module.__all__
    }
    public |= {cls.__name__: cls for cls in RESULTS if cls not in public.values()}
    lines = {"pixelmill.__version__"} if hasattr(pixelmill, "__version__") else set()
    for name, value in public.items():
        lines |= {name + tail for tail in (_class if inspect.isclass(value) else _call)(value)}
    return lines | set(_command("$ pixelmill", _make_parser()))


def _call(function, skip=0):
    required = []
    for place, one in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        name = {
            one.POSITIONAL_ONLY: f"{place}: _",
            one.POSITIONAL_OR_KEYWORD: f"{place}: {one.name}",
            one.VAR_POSITIONAL: "*args",
            one.KEYWORD_ONLY: one.name,
            one.VAR_KEYWORD: "**kwargs",
        }[one.kind]
        if one.default is not one.empty:
            # An object's repr would change when its class gains a field.
            is_object = dataclasses.is_dataclass(one.default)
            shown = f"<{type(one.default).__name__}>" if is_object else repr(one.default)
            yield f"(..., {name}={shown})"
        elif name.startswith("*"):
            yield f"(..., {name})"
        else:
            required.append(name)
    yield f"({', '.join(required)})"


def _class(cls):
    yield ""
    is_error = issubclass(cls, Exception)
    if cls not in RESULTS and (not is_error or inspect.isfunction(cls.__init__)):
        yield from _call(cls)
    for base in (T.Operation, ds.Dataset, T.PixelmillError, ValueError, tuple):
        if issubclass(cls, base) and cls is not base:
            yield f" derives from {base.__name__}"
    for place, name in enumerate(getattr(cls, "_fields", ())):
        yield f"[{place}] is .{name}"
    bases = [base for base in BASES if issubclass(cls, base) and cls is not base]
    yield from set(_members(cls)).difference(*map(_members, bases))


def _members(cls):
    fields = set(getattr(cls, "_fields", ()))
    if dataclasses.is_dataclass(cls):
        fields = {field.name for field in dataclasses.fields(cls)}
    for owner in cls.__mro__:
        if not owner.__module__.startswith("pixelmill"):
            continue
        for name in vars(owner).keys() - fields - ENGINE:
            if name.startswith("_") and name not in SPECIAL:
                continue
            member = getattr(cls, name)
            if inspect.isroutine(member) and callable(member):
                is_static = isinstance(inspect.getattr_static(cls, name), staticmethod)
                has_self = inspect.isfunction(member) and not is_static
                yield from (f".{name}{tail}" for tail in _call(member, has_self))
            else:
                yield f".{name}"
        if "__init__" in vars(owner) and not (fields or dataclasses.is_dataclass(cls)):
            yield from re.findall(r"\bself(\.[a-z]\w*)(?::.*)? = ", inspect.getsource(owner))


def _command(words, parser):
    place, required = 0, []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _command(f"{words} {name}", inner)
            continue
        names = action.option_strings or [f"<{place}>"]
        place += not action.option_strings
        if action.required if action.option_strings else action.nargs not in ("?", "*"):
            required.append(names[-1])
        values = {0: "", None: " VALUE", "?": " [VALUE]"}.get(action.nargs, " VALUE...")
        default = f" default={action.default!r}" * (
            action.nargs != 0 and action.default is not None
        )
        bare = f" alone={action.const!r}" * (action.nargs == "?" and action.const is not None)
        for name in names:
            yield f"{words} ... {name}{values}{default}{bare}"
            yield from (f"{words} ... {name} {choice}" for choice in action.choices or ())
    yield " ".join([words, *required])
