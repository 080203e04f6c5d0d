"""Reads a batch's files, on all the threads that are idle, and plans their decoding."""

from collections.abc import Callable

from pixelmill.transforms.codecs.file import Ranged, file_of_record, is_record
from pixelmill.transforms.codecs.files import ENCODED_TYPES, GROUPED_BYTES, Contents, Files
from pixelmill.transforms.codecs.pixels import Request
from pixelmill.transforms.codecs.tiff_directory import SAMPLES, Directory
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.rowwise import bounds, where
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch, mark_slot
from pixelmill.transforms.engine.workers import Workers
from pixelmill.transforms.kernels import nodes
from pixelmill.transforms.program.images import BYTE, Images
from pixelmill.transforms.program.instructions import Decode, Node, Region

# EXIF orientations from this one on swap the sides.
_FIRST_TURNED = 5


def files_in(batch: Batch, name: str) -> Files | None:
    """Return a column as files, if it holds any."""
    column = batch.columns[name]
    if type(column) is Files:
        return column
    if type(column) is list and is_record(column[0]):  # these come one row at a time
        column = batch.columns[name] = list(map(file_of_record, column))
    if type(column) is Images or not isinstance(batch.first(name), ENCODED_TYPES):
        return None
    files = batch.columns[name] = Files.of(list(column))
    return files


def read_together(files: Files, workers: Workers) -> Contents:
    """Read the files that are not large."""
    # Recycled, since the allocator would hand so much memory back to the system each time.
    room = workers.scratch.empty((len(files) * GROUPED_BYTES,), BYTE)
    return files.read_together(room, lambda read: workers.share_rows(read, len(files), len(files)))


def planned_tiff(batch: Batch, files: Files, request: Request, *, is_mask: bool) -> Images | None:
    """Return the image of a lone file, if it is a TIFF that can be decoded a window at a time."""
    if not (file := files.ranged(0)):
        data, places, headers = files.read_alone()
        if headers.item(0) != nodes.OTHER:
            return None
        file = Ranged.of(data[0][places.item(0) :][: places.item(1)])
    if not (page := Directory.of(file)):
        return None

    from pixelmill.transforms.codecs.tiff_windows import TiffWindows

    if not (tiff := TiffWindows.of(page, request, is_mask=is_mask)):
        request.check_size(page.height, page.width, page.number(SAMPLES, 1))  # before it is read
        return None
    slot, path = batch.slots.item(), files.paths[0]
    region = Region(tiff.read, path, slot, batch.origin)
    images = Images(
        Node(region, (), 1, 1, tiff.height, tiff.width, tiff.channels, tiff.dtype), "HWC"
    )

    def refuse() -> None:
        try:
            tiff.check_size(tiff.height, tiff.width)
        except DataError as error:
            error.path = path
            raise mark_slot(error, slot) from None

    images.refusal = refuse if tiff.is_too_large else None
    return images


def planned_files(
    batch: Batch, files: Files, codec: Callable[[bytes, int], Array], channels: int, *, turns: bool
) -> Images:
    """Return the images of files that have been read. If it `turns`, they come upright."""
    assert files.contents
    data, places, headers = files.contents
    index, lone = batch.context.crop_index, batch.count == 1
    offset, size = places.tolist()[0] if lone else places.T
    kind, height, width, orientation, _, _ = headers.tolist()[0] if lone else headers.T
    key = 0 if index is None else files.index_keys().item() if lone else files.index_keys()
    rest = data, files.paths, batch.slots
    held, path, slot = (data[0], files.paths[0], batch.slots.item()) if lone else rest
    if not turns:
        orientation = 1
    elif bounds(orientation)[1] >= _FIRST_TURNED:
        turned = orientation >= _FIRST_TURNED
        height, width = where(turned, width, height), where(turned, height, width)
    stored = held, offset, size, kind, orientation
    decode = Decode(*stored, 1, key, index, codec, path, slot, batch.origin)
    return Images(Node(decode, (), batch.count, 1, height, width, channels, BYTE), "HWC")
