"""Makes one column, with a new first axis, of several columns of images."""

from collections.abc import Mapping, Sequence

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.rowwise import require
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.computing import run_shared
from pixelmill.transforms.program.device_images import OffDeviceError
from pixelmill.transforms.program.images import Images

_UNEQUAL = "cannot stack a {} x {} image with a {} x {} one; resize or crop them to one size"


def stacked_spec(spec: Spec, count: int) -> Spec:
    """Return the spec of a stack of `count` images."""
    spec = spec.as_image()
    return spec.replace(shape=(count, *(spec.shape or ())))


def stack_columns(batch: Batch, stacks: Mapping[str, Sequence[str]], others: Sequence[str]) -> None:
    """Put in each column of `stacks` the images of the columns that it lists.

    That computes them. The columns `others` are computed too, so that a file is decoded once.
    """
    targets, made = [], {}
    for name, parts in stacks.items():
        each = _alike([batch.images(part) for part in parts])
        stack = each[0].copy()
        stack.frames = (len(each), *stack.frames)
        arrays = cpu.separate_arrays(stack)
        targets += [cpu.Target(images, arrays, number) for number, images in enumerate(each)]
        made[name] = arrays, stack.layout
    for name in others:
        if type(images := batch.columns[name]) is Images:
            targets.append(cpu.Target(images, arrays := cpu.separate_arrays(images)))
            made[name] = arrays, images.layout
    run_shared(cpu.Job(targets), batch.context.workers)
    for name, (arrays, layout) in made.items():
        batch.columns[name] = Images.of_list(arrays, layout)


def _alike(each: list[Images]) -> list[Images]:
    first = each[0]
    for images in each:
        if type(images) is not Images:
            raise OffDeviceError
        if (images.frames, images.channels, images.dtype) != (
            first.frames,
            first.channels,
            first.dtype,
        ):
            raise SpecError(f"cannot stack an image that is {first.spec()} with {images.spec()}")
        same = (images.height == first.height) & (images.width == first.width)
        require(same, _UNEQUAL, first.height, first.width, images.height, images.width)
    return each
