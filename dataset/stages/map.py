"""The stage that applies an op or a function."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from itertools import pairwise
from typing import Any

from pixelmill.dataset.core.base import Dataset, step
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.stages.columns import require_columns, require_in_schema
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import parameters_of
from pixelmill.transforms.core.errors import ParameterError, SpecError, brief, warn
from pixelmill.transforms.core.params import Late, Some
from pixelmill.transforms.core.rng import Rng, derive, key_of
from pixelmill.transforms.core.roles import COORDINATES, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN
from pixelmill.transforms.engine.batch import Batch, Sink, is_image
from pixelmill.transforms.ops.bases.cutting import reshapes
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.device import ToDevice
from pixelmill.transforms.ops.keep_geometry import keeps_geometry
from pixelmill.transforms.ops.mixing import Mixing
from pixelmill.transforms.program.images import Images


@step("map")
class Map(Stage):
    """See `Dataset.map`."""

    op: Operation | Callable[..., Any]
    columns: str | Some[str] | None = None
    output_columns: str | Some[str] | None = None
    seed: int = 0
    _: KW_ONLY
    rng: Late[bool] = False

    def validate(self) -> None:
        if isinstance(self.op, type) and issubclass(self.op, Operation):
            self._refuse("op", f"an op and not its class: write {self.op.name}(...)")
        if self.rng and isinstance(self.op, Operation):
            self._refuse("rng", "False with an op, which has draws of its own")
        if self.output_columns and not self.columns:
            self._refuse("columns", "named, since output_columns are")
        for key, names in (("columns", self.input_names), ("output_columns", self.output_names)):
            if len(set(names)) != len(names):
                self._refuse(key, "different names")
        if isinstance(self.op, Operation) and self.op.takes_batches and not self.full_batch_size:
            raise ParameterError(f"map: {self.op.name} works on whole batches; put batch() first")
        self.sample_schema  # noqa: B018 (a chain that cannot work fails here)
        self._warn_of_late_roles()
        if self.full_batch_size and not self.is_sharded:  # or else the ranks may not be known yet
            self.warn_of_mixed_copies()

    def _warn_of_late_roles(self) -> None:
        """Warn if the op declares coordinates that `tiles` has passed by, for lack of a role."""
        late = [name for name, role in self._new_roles.items() if role in COORDINATES]
        for stage in self.data.walk_chain() if late else ():
            uncut = stage.sample_schema.columns if stage.name == "tiles" else ()
            if names := [name for name in late if name in uncut]:
                warn(
                    f"map: {names} had no role when tiles() cut the images, so they are still in "
                    "the coordinates of the whole image. Declare it before tiles(), with "
                    "map(T.Pipeline([], roles=...))."
                )

    def warn_of_mixed_copies(self) -> None:
        """Warn if the op would mix the copies that `repeat(each=True)` put side by side."""
        mixer = _mixer_of_neighbours(self.op) if isinstance(self.op, Operation) else None
        if not mixer:
            return
        for stage in self.data.walk_chain():
            if stage.name in ("shuffle", "sample", "balance"):
                return
            settings = parameters_of(stage) if stage.name == "repeat" else {}
            if settings.get("each") and settings["count"] > self.shard_ranks[1]:
                warn(
                    f"{mixer.name}: mixes each sample with the one before it, which after "
                    f"repeat({settings['count']}, each=True) is often a copy of the same photo. "
                    "Pass pairing='reverse', as timm does, or shuffle after repeat."
                )
                return

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return _names(self.columns)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        return _names(self.output_columns)

    @property
    def varies_by_epoch(self) -> bool:
        return self.op.is_random if isinstance(self.op, Operation) else self.rng

    @cached_property
    def sample_schema(self) -> Schema:
        before = self.data.sample_schema
        require_in_schema(self.name, self.input_names, before)
        if not isinstance(self.op, Operation):
            if self.input_names:
                return before.update(dict.fromkeys(self.output_names or self.input_names, UNKNOWN))
            return replace(before, columns={"image": UNKNOWN}, partial=True)
        if not self.input_names:
            return self.op.infer_schema(before)
        chosen = {name: before.columns.get(name, UNKNOWN) for name in self.input_names}
        focused = Schema(chosen, before.roles.focus(self.input_names)).with_moves_of(before)
        after = self.op.infer_schema(focused)
        if self._replaces_image(before.roles, () if before.partial else before.columns):
            before = before.with_moves_of(after)
        named = self._name(after.columns)
        # Images that the op made, such as those of `Views`, are images for later maps too.
        made = {
            name: "image"
            for name, (own, spec) in zip(named, after.columns.items(), strict=True)
            if own not in chosen and spec.layout
        }
        columns = {name: spec for name, spec in before.columns.items() if name not in self._spent}
        self._require_free(named, columns)
        roles = before.roles if self.output_names else _with_boxes_of(after.roles, before.roles)
        rules = after.roles.batching
        pairs = zip(named, after.columns, strict=True)
        roles = roles.batched({name: rules[own] for name, own in pairs if own in rules})
        return replace(before, columns={**columns, **named}, roles=roles.declare(made))

    def _replaces_image(self, roles: Roles, columns: Collection[str]) -> bool:
        """Say whether the named columns' moves are the sample's, which are its first image's."""
        first = roles.named([*columns, *self.output_names], "image")[:1]
        if first and first[0] not in self.input_names + self.output_names and self._keeps_geometry:
            raise SpecError(
                f"map: KeepGeometry describes a sample's first image, {first[0]!r}, which is "
                f"not among {list(self.input_names)}. Name it too, or leave out columns=."
            )
        return not first or first[0] in (self.output_names or self.input_names)

    @cached_property
    def _keeps_geometry(self) -> bool:
        return isinstance(self.op, Operation) and keeps_geometry(self.op)

    @cached_property
    def _spent(self) -> tuple[str, ...]:
        """The inputs that the op replaces by columns that it names itself."""
        renames = isinstance(self.op, Operation) and self.op.results_type is dict
        return self.input_names if renames and not self.output_names else ()

    @cached_property
    def _names_results(self) -> bool:
        """Whether the op gives a processor's columns, whose names the user has not chosen."""
        return bool(self._spent) and isinstance(self.op, Operation) and reshapes(self.op)

    def _require_free(self, made: Collection[str], others: Collection[str]) -> None:
        if self._names_results and (taken := [name for name in made if name in others]):
            raise SpecError(
                f"map: the results for {list(self.input_names)} would overwrite the columns "
                f"{taken}. Rename those first."
            )

    @cached_property
    def _new_roles(self) -> dict[str, str]:
        before = self.data.sample_schema.roles.of
        return {
            name: role for name, role in self.sample_schema.roles.of.items() if name not in before
        }

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        def arrive(batch: Batch) -> None:
            if device := batch.tensors_on:  # a function may use tensors that are still being made
                request.epoch.once(device, lambda _: device.catch_up())
            if batch.context.epoch != request.epoch.number:
                batch.context = batch.context._replace(epoch=request.epoch.number)
            if self._keeps_geometry:  # even if these rows come from a dataset that has no warp
                batch.may_be_warped = self.data.sample_schema.may_be_warped
            if self.input_names:
                self._apply_to_columns(batch, request, sink)
            else:
                self._apply(batch, request, sink)

        self.data.fetch_rows(request, arrive)

    def _apply_to_columns(self, batch: Batch, request: Request, sink: Sink) -> None:
        require_columns(self.name, self.input_names, batch.columns)
        chosen = {name: batch.columns[name] for name in self.input_names}
        if self.output_names:  # the inputs are kept, so the op must not add its work to them
            chosen = {name: c.fork() if isinstance(c, Images) else c for name, c in chosen.items()}
        replaces_image = self._replaces_image(batch.roles, batch.columns)
        for name in self._spent:
            del batch.columns[name]
        given = batch.with_columns(chosen, batch.roles.focus(self.input_names))
        given.device = None

        def put_back(part: Batch) -> None:
            whole = batch if part.count == batch.count else batch.take(batch.rows_of(part))
            self._require_free(part.columns, whole.columns)
            whole.columns.update(self._name(part.columns))
            whole.trail = part.trail if replaces_image else whole.trail
            if not self.output_names:
                whole.roles, whole.visible = _with_boxes_of(part.roles, whole.roles), part.visible
                whole.device = part.device or whole.device
            whole.roles = whole.roles.batched(self.sample_schema.roles.batching)
            whole.roles, whole.tensors_on = whole.roles.declare(self._new_roles), part.tensors_on
            sink(whole)

        self._apply(given, request, put_back)

    def _apply(self, batch: Batch, request: Request, sink: Sink) -> None:
        workers = batch.context.workers
        if not isinstance(self.op, Operation):
            if batch.stacked or not (rows := batch.each_row()):
                sink(self._call(batch, self._function(batch, request)))
            else:
                workers.use_up(lambda row: self._apply(row, request, sink), rows)
            return
        runner, key = self.op.op_runner, request.epoch.once(self, self._key)
        if batch.stacked:
            batch_key = request.keys(derive(key, -1))
            sink(runner.run_batch(batch, derive(key, batch.places), batch_key))
        else:
            runner.plan(batch, request.part_for(batch).keys(key), sink)

    @cached_property
    def _title(self) -> str:
        return f"map({getattr(self.op, '__name__', type(self.op).__name__)})"

    def _key(self, epoch: Epoch) -> int:
        number = sum(
            isinstance(stage, Map) and stage.varies_by_epoch for stage in self.data.walk_chain()
        )
        return key_of(epoch.seed, self.seed, epoch.number, number)

    def _function(self, batch: Batch, request: Request) -> Callable[..., Any]:
        """Return the function with its `rng`: the one that an op in its place would get."""
        if not self.rng:
            return self.op
        key = request.epoch.once(self, self._key)
        own = request.keys(derive(key, -1)) if batch.stacked else request.part_for(batch).keys(key)
        rng = Rng(derive(own, 0))
        return partial(self.op, rng=rng) if self._names_rng else lambda *given: self.op(*given, rng)

    @cached_property
    def _names_rng(self) -> bool:
        return "rng" in inspect.signature(self.op).parameters

    def _call(self, batch: Batch, function: Callable[..., Any]) -> Batch:
        """Call the function, on a lone sample or on a collated batch."""
        batch.context.workers.check()
        planar = {
            name: (batch.count,) * batch.stacked + images.shape
            for name, column in batch.columns.items()
            if isinstance(images := column if batch.stacked else batch.first(name), Images)
            and images.declared
            and images.layout == "CHW"
        }
        images = batch.roles.named(batch.columns, "image")[:1]
        given = batch.export(copy=not batch.stacked, final=False)
        shapes = [_shape(given.get(name))[batch.stacked :] for name in images]
        try:
            arguments = given.values() if self.input_names else [given]
            result = batch.call(self._title, function, *arguments)
        except Exception as error:
            batch.blame(error)
            raise
        if self.input_names and result is not None:
            names = self.output_names or self.input_names
            values = result if isinstance(result, tuple) and len(names) > 1 else (result,)
            result = self._zip(names, values)
        elif not isinstance(result, Mapping):
            raise SpecError(
                f"map: {brief(self.op)} returned {type(result).__name__}. A function returns the "
                "sample as a dict or, with columns=..., the new value of each column."
            )
        batch.columns = {
            name: value if batch.stacked else [value] for name, value in result.items()
        }
        for name, old in zip(images, shapes, strict=True):
            if old != (new := _shape(result.get(name))[batch.stacked :]):
                has_moved = partial(_has_other_sides, old, new, name in planar)
                batch.note_result(f"map's function {brief(self.op)}", has_moved)
        # A bare array counts as HWC, but one that kept its shape still has its channels first.
        for name, shape in planar.items():
            if is_image(value := result.get(name)) and value.shape == shape:
                batch.images(name, "CHW")
        return batch

    def _name(self, results: Mapping[str, Any]) -> Mapping[str, Any]:
        return (
            self._zip(self.output_names, list(results.values())) if self.output_names else results
        )

    def _zip(self, names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
        if len(names) != len(values):
            raise SpecError(
                f"map: has {len(values)} results for the columns {list(names)}. "
                "Give output_columns a name for each result."
            )
        return dict(zip(names, values, strict=True))


def _shape(value: Any) -> tuple[int, ...]:
    return value.size[::-1] if is_pillow(value) else tuple(getattr(value, "shape", ()))


def _has_other_sides(old: tuple[int, ...], new: tuple[int, ...], is_planar: bool) -> bool:
    sides = old[-2:] if is_planar or len(old) == 2 else old[-3:-1]
    return len(old) > 1 and len(new) > 1 and (sides[0], sides[1]) not in pairwise(new)


def build_maps(data: Dataset) -> None:
    """Build every op of a chain now, so that it fails early, and takes this thread's GPU."""
    if isinstance(crossing := crossing_of(data), ToDevice):
        crossing.check_result(data.sample_schema)
    for stage in data.walk_chain():
        if isinstance(stage, Map) and isinstance(stage.op, Operation):
            stage.op.op_runner  # noqa: B018
            if stage.is_sharded:
                stage.warn_of_mixed_copies()


def _mixer_of_neighbours(op: Operation) -> Operation | None:
    if isinstance(op, Mixing) and op.pairing == "previous":
        return op
    return next(filter(None, map(_mixer_of_neighbours, op.inner_ops)), None)


def crossing_of(data: Dataset) -> Operation | None:
    """Return the op that makes tensors of a chain's images, having checked the ops after it."""
    crossing = next(filter(None, map(crossing_of, data.parent_datasets)), None)
    if data.name == "batch" and callable(parameters_of(data)["collate"]):
        return None
    if not isinstance(data, Map):
        return crossing
    if not isinstance(data.op, Operation):
        return None  # a function may do anything with tensors
    on_images = not data.input_names or data.data.sample_schema.roles.named(
        data.input_names, "image"
    )
    return data.op.check_order(crossing) if on_images and not data.output_names else crossing


def _with_boxes_of(part: Roles, whole: Roles) -> Roles:
    """Return a sample's roles with what an op on some of its columns did to the boxes."""
    return whole.vary(box_format=part.box_format, boxes_moved=part.boxes_moved)


def _names(columns: str | Sequence[str] | None) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns or ())
