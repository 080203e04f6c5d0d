"""Ops that run other ops, a function, or nothing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, replace
from functools import lru_cache
from itertools import accumulate, combinations
from typing import Annotated, Any

from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.batch_rng import BatchRng, choose
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import (
    MOST_STEPS,
    Between,
    Late,
    NonNegative,
    PositiveInt,
    Probability,
    Rule,
    Some,
)
from pixelmill.transforms.core.rng import Key, Rng, derive
from pixelmill.transforms.core.roles import USUAL_ROLES, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.runner import Runner, key_for
from pixelmill.transforms.engine.stacking import stack_columns, stacked_spec
from pixelmill.transforms.engine.stitching import mark_moved_tiles
from pixelmill.transforms.ops.bases.choice import Choice, ChoiceOp, Container, on_behalf
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.ops.keep_geometry import keeps_geometry
from pixelmill.transforms.program.images import Images

# Where `Views` keeps the image that it starts from.
_SOURCE = "<source of views>"
# Checking the orders that these can run in takes the square of their number.
_FEW = Rule(lambda steps: len(steps) <= MOST_STEPS, f"and at most {MOST_STEPS}")


@register("RandomApply")
class RandomApply(ChoiceOp):
    """Run all of `transforms` in order with probability `p`, and otherwise none.

    Args:
        transforms: A list of ops.
        p: The chance that they run.
    """

    transforms: Some[Operation]
    p: Probability = 0.5

    def _choose(self, rng: Rng) -> Iterable[int]:
        return range(len(self.transforms) if rng.random() < self.p else 0)

    def _choose_rows(self, rng: BatchRng) -> dict[Choice, Array]:
        runs = rng.random() < self.p
        return {tuple(range(len(self.transforms))): runs.nonzero()[0], (): (~runs).nonzero()[0]}

    def _outcomes(self) -> Iterable[Iterable[int]]:
        return [range(len(self.transforms))] + [range(0)] * (self.p < 1)


@register("RandomChoice")
class RandomChoice(ChoiceOp):
    """Run one op of several, drawn at random.

    Args:
        transforms: A list of ops.
        p: A weight for each. By default, all are as likely.
    """

    transforms: Some[Operation]
    p: Some[NonNegative] | None = None

    def validate(self) -> None:
        if self.p and (len(self.p) != len(self.transforms) or not any(self.p)):
            self._refuse("p", f"{len(self.transforms)} weights, one for each op, and not all 0")
        super().validate()

    def _choose(self, rng: Rng) -> Iterable[int]:
        return [rng.choice(len(self.transforms), p=self.p)]

    def _choose_rows(self, rng: BatchRng) -> dict[Choice, Array]:
        numbers = choose(rng, self.transforms, self.p)
        return {(number,): (numbers == number).nonzero()[0] for number in set(numbers.tolist())}

    def _outcomes(self) -> Iterable[Iterable[int]]:
        return [[number] for number in range(len(self.transforms))]


@register("RandomOrder")
class RandomOrder(ChoiceOp):
    """Run all of `transforms`, in a random order.

    Args:
        transforms: A list of ops.
    """

    transforms: Annotated[Some[Operation], _FEW]

    def _choose(self, rng: Rng) -> Iterable[int]:
        return map(int, rng.permutation(len(self.transforms)))

    def _outcomes(self) -> Iterable[Iterable[int]]:
        return _orders(len(self.transforms))


@register("UniformAugment")
class UniformAugment(ChoiceOp):
    """Pick `num_ops` different ops of `transforms`, and run each of those half the time.

    Args:
        transforms: A list of ops.
        num_ops: How many to pick.
    """

    transforms: Annotated[Some[Operation], _FEW]
    num_ops: PositiveInt = 2

    def validate(self) -> None:
        if self.num_ops > len(self.transforms):
            self._refuse("num_ops", f"at most {len(self.transforms)}, the number of transforms")
        super().validate()

    def _choose(self, rng: Rng) -> Iterable[int]:
        picked = rng.permutation(len(self.transforms))[: self.num_ops]
        return [int(number) for number in picked if rng.random() < 0.5]

    def _outcomes(self) -> Iterable[Iterable[int]]:
        orders = _orders(len(self.transforms))
        return sorted({order[:count] for order in orders for count in (0, 1, self.num_ops)})


@register("RandomSelectSubpolicy")
class RandomSelectSubpolicy(ChoiceOp):
    """Pick one list from `policy`, and run each `(op, p)` in it with probability `p`.

    Args:
        policy: Lists of `(op, p)` pairs. Each list is as likely.
    """

    policy: Some[Annotated[Some[tuple[Operation, Probability]], _FEW]]

    @cached_property
    def _chances(self) -> list[dict[int, float]]:
        """For each list, its ops' numbers and probabilities."""
        starts = accumulate(map(len, self.policy), initial=0)
        return [
            {number: p for number, (_, p) in enumerate(steps, start)}
            for steps, start in zip(self.policy, starts, strict=False)
        ]

    def _choose(self, rng: Rng) -> Iterable[int]:
        return [number for number, p in rng.choice(self._chances).items() if rng.random() < p]

    def _outcomes(self) -> Iterable[Iterable[int]]:
        return sorted(
            {
                tuple(n for n, p in chances.items() if p == 1 or n in lucky)
                for chances in self._chances
                for count in (0, 1, len(chances))
                for lucky in combinations(chances, count)
            }
        )


def _orders(count: int) -> list[tuple[int, ...]]:
    """Return orders in which each op comes first and last, and each pair both ways round."""
    turns = [(*range(start, count), *range(start)) for start in range(count)]
    return turns + [turn[::-1] for turn in turns]


@register("Views")
class Views(Container):
    """Make several images of one decode, each by its own op with its own draws.

    Each view is a column, and together they replace `image`. Later ops act on all of them.

    Args:
        views: The op that makes each column.
        counts: For some of those columns, how many images to stack on a new first axis. Each has
            its own draws, and all must have one size.

    Example:
        >>> crops = {"global": T.RandomResizedCrop(224), "local": T.RandomResizedCrop(96)}
        >>> dino = T.Views(crops, counts={"global": 2, "local": 8})
        >>> dino(np.zeros((375, 500, 3), np.uint8))["local"].shape
        (8, 96, 96, 3)
    """

    views: Mapping[str, Operation]
    _: KW_ONLY
    counts: Late[Mapping[str, Annotated[int, Between(1, MOST_STEPS)]] | None] = None

    results_type = dict
    loses_geometry = True

    def validate(self) -> None:
        if not self.views or any(op.takes_batches or op.results_type for op in self.inner_ops):
            self._refuse("views", "one or more ops that each make one image of one image")
        if not self.views.keys() >= set(self.counts or ()):
            self._refuse("counts", f"a dict whose keys are among the views, {list(self.views)}")
        if keeps_geometry(self):
            self._refuse("views", "ops without KeepGeometry, as a view is only its image")
        super().validate()

    def _source(self, columns: Collection[str], roles: Roles) -> str:
        source, *others = roles.subjects(columns)
        if others:
            raise SpecError(f"takes one image, but gets {[source, *others]}; use map's columns=")
        for name in self.views:
            if name != source and (name in columns or roles.of.get(name, "image") != "image"):
                raise SpecError(f"the name {name!r} belongs to another column; choose another")
        return source

    def _infer_columns(self, schema: Schema) -> Schema:
        schema.refuse_annotations("each view moves in its own way")
        columns = dict(schema.columns)
        spec = columns.pop(self._source(columns, schema.roles))
        with on_behalf():
            columns |= {name: op.infer(spec) for name, op in self.views.items()}
        for name, count in (self.counts or {}).items():
            columns[name] = stacked_spec(columns[name], count)
        return replace(schema, columns=columns, roles=_with_images(schema.roles, *self.views))

    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch]:
        source = self._source(batch.columns, batch.roles)
        if batch.count == 1 and is_pillow(batch.first(source)):
            batch.images(source)
        mark_moved_tiles(batch)
        others = [name for name in batch.columns if name != source]
        batch.columns[_SOURCE], parts = batch.columns.pop(source), [batch]
        stacks = {
            name: [f"<{name} {number}>" for number in range(count)]
            for name, count in (self.counts or {}).items()
        }
        # Sorted, so that a file whose keys were put in another order gives the same draws.
        for name, runner in sorted(zip(self.views, self._runners, strict=True)):
            key = rng.bits() if self.views[name].is_random else 0
            for number, column in enumerate(stacks.get(name, [name])):
                own = derive(key, number) if name in stacks else key
                parts = [
                    made
                    for p in parts
                    for made in _add_view(p, column, runner, key_for(batch, own, p))
                ]
        for part in parts:
            if stacks:
                stack_columns(part, stacks, [name for name in self.views if name not in stacks])
            part.columns = {name: part.columns[name] for name in (*others, *self.views)}
            part.roles = _with_images(part.roles, *self.views)
        return parts


def _add_view(batch: Batch, name: str, runner: Runner, key: Key) -> Iterator[Batch]:
    """Yield the batch with one more column, in parts if its rows come out in different forms."""
    image = batch.columns[_SOURCE]
    own = batch.with_columns(
        {"image": image.fork() if isinstance(image, Images) else image}, USUAL_ROLES
    )
    own.history = own.trail = own.visible = own.device = None
    for done in runner.collect(own, key):
        part = batch if done.count == batch.count else batch.take(batch.rows_of(done))
        part.columns[name] = done.columns["image"]
        yield part


@lru_cache(64)
def _with_images(roles: Roles, *names: str) -> Roles:
    return replace(roles.declare(dict.fromkeys(names, "image")), chosen=())


@register("Identity")
class Identity(Operation):
    """Leave the sample as it is, as one of the options of a `RandomChoice` for example."""

    needs_pixels = False
    _works_on_tensors = True

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    def _infer_columns(self, schema: Schema) -> Schema:
        return schema

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.roles.named(batch.columns, "image", "mask"):
            if batch.count == 1 and is_pillow(batch.first(name)):
                batch.images(name)


@register("Lambda")
class Lambda(Operation):
    """Call `fn` on each image. It cannot be saved: to save a function, register an op for it.

    Args:
        fn: A function that takes an image and returns the result.
    """

    fn: Callable[[Any], Any]

    exempt_from = ("json", "pickle")

    def check_order(self, crossing: Operation | None) -> Operation | None:
        return (
            crossing if crossing and crossing.name == "ToTorch" else super().check_order(crossing)
        )

    def apply(self, image: Any, rng: Rng) -> Any:
        return self.fn(image)
