"""Computes one column of images, on the calling thread."""

from collections.abc import Callable

import numpy as np

from pixelmill.transforms.backends.cpu.lowering import Target, runs_in_python
from pixelmill.transforms.backends.cpu.run import Job, call_python, read_region
from pixelmill.transforms.core.errors import mark_row
from pixelmill.transforms.core.moves import Warp, Window
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.program.device_images import DeviceImages, OffDeviceError
from pixelmill.transforms.program.images import Images, inward, outward
from pixelmill.transforms.program.instructions import Pixels, Region


def _source_array(images: Images) -> Array | None:
    """Return the images as (rows * frames, H, W, C), if they are one array with no work to do."""
    if not is_settled(images) or type((source := images.program[0].instruction).array) is list:
        return None
    pixels = inward(source.array, source.layout)
    if images.count > 1:
        return pixels
    return pixels[source.first : source.first + images.program[0].frames]


def _ready_array(images: Images, *, stacked: bool) -> Array | None:
    """Return the finished array, if it is there already and ours to hand out."""
    pixels = _source_array(images) if images.owned else None
    if pixels is None:
        return None
    array = outward(pixels, images.layout, (images.count,) * stacked + images.frames)
    return array if array.flags.c_contiguous and array.flags.writeable else None


def _bare_crop(images: Images) -> Array | None:
    """Return a lone crop of a `Region`, if there is no more to do. The executor would copy it."""
    file, window = images.program[0], images.program[-1].instruction
    is_crop = len(images.program) == 2 and type(window) is Window and images.table is None
    if not is_crop:
        return None
    top, left, height, width = window[:4]
    if not (0 <= top <= file.height - height and 0 <= left <= file.width - width):
        return None
    pixels = read_region(file.instruction, top, top + height, left, left + width)
    return np.require(outward(pixels, images.layout, ()), requirements=["C", "W"])


def compute(images: Images, *, stacked: bool) -> Array:
    """Return images of one size as a C-contiguous array that the caller may keep and write to.

    Unless `stacked`, there is one row, and the array has no axis for it.
    """
    images.check_size()
    if images.owned and (ready := _ready_array(images, stacked=stacked)) is not None:
        return ready
    if type(images.program[0].instruction) is Region and (crop := _bare_crop(images)) is not None:
        return crop[None] if stacked else crop
    if images.count == 1 and images.table is None and runs_in_python(images.program[-1]):
        array, owned = _ending_in_python(images)
        if owned and array.flags.c_contiguous and array.flags.writeable:
            return array[None] if stacked else array
        images = Images.of(array, images.layout, owned=False)
    out = np.empty((images.count, *images.shape) if stacked else images.shape, images.dtype)
    rows = np.arange(images.count) if images.count > 1 else 0
    Job([Target(images, out, rows)]).run()
    return out


def _ending_in_python(images: Images) -> tuple[Array, bool]:
    """Return a lone image whose last nodes Python computes, and whether it is ours to hand out.

    The executor would copy such a result to its output.
    """
    program, calls = images.program.copy(), []
    while runs_in_python(program[-1]):
        calls.append(program.pop())
    before = Images(program[-1], "HWC", images.frames)
    before.program, lent = program, len(program) == 1
    pixels = given = pixels_of(before)
    try:
        for node in reversed(calls):
            pixels = call_python(node, 0, node.instruction, pixels)
    except Exception as error:
        mark_row(error, 0)
        raise
    owned = not (lent and np.may_share_memory(pixels, given))
    return outward(pixels, images.layout, images.frames), owned


def is_settled(images: Images) -> bool:
    """Say whether images have no work planned."""
    alone = len(images.program) == 1 and images.table is None
    return alone and type(images.program[0].instruction) is Pixels


def settle(
    *columns: Images,
    empty: Callable[..., Array] = np.empty,
    run: Callable[[Job], None] = Job.run,
) -> None:
    """Do the work planned for columns of one length, so that each starts from its result."""
    targets = []
    for images in columns:
        if is_settled(images):
            continue
        images.check_size()
        if images.is_uniform:
            rows = np.arange(images.count) if images.count > 1 else 0
            targets.append(Target(images, empty((images.count, *images.shape), images.dtype), rows))
        else:
            targets.append(Target(images, separate_arrays(images)))
    if targets:
        run(Job(targets))
    for images, array, _ in targets:
        if type(array) is list:
            images.restart(Images.of_list(array, images.layout))
        else:
            images.restart(Images.of(array, images.layout, owned=True, stacked=True))


def separate_arrays(images: Images) -> list[Array]:
    """Return an empty array for each row."""
    images.check_size()
    shapes = np.broadcast_arrays(np.empty(images.count), *images.shape)[1:]
    return [np.empty(shape, images.dtype) for shape in np.transpose(shapes).tolist()]


def pixels_of(images: Images) -> Array:
    """Return images of one size as (rows * frames, H, W, C). Write to that only if `owned`."""
    if type(images) is DeviceImages:
        raise OffDeviceError
    if (pixels := _source_array(images)) is None:
        array = compute(images, stacked=True)
        images.restart(Images.of(array, images.layout, owned=True, stacked=True))
        pixels = inward(array, images.layout)
    return pixels


def replace_pixels(images: Images, pixels: Array) -> None:
    """Start afresh from (rows * frames, H, W, C) pixels that nothing else refers to."""
    layout = "HWC" if images.layout == "HW" and pixels.shape[3] != 1 else images.layout
    array = outward(pixels, layout, (images.count, *images.frames))
    images.restart(Images.of(array, layout, owned=True, stacked=True))


def warp_each_frame(images: Images, warp: Warp) -> None:
    """Apply a warp that has several matrices, among which one row's frames are divided."""
    frames = Images.of(pixels_of(images), "HWC", owned=False, stacked=True)
    frames.move(warp._replace(matrix=np.repeat(warp.matrix, frames.count // len(warp.matrix), 0)))
    replace_pixels(images, pixels_of(frames))
