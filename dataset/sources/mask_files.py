"""Finds masks whose files do not hold the class numbers that were drawn."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.flaws import note_all
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.many_files import map_files
from pixelmill.dataset.sources.text import read_bytes, read_start
from pixelmill.transforms.codecs.formats import format_of
from pixelmill.transforms.codecs.header import frame_by_ranges
from pixelmill.transforms.codecs.mask import LOSSY_FORMATS, decode_mask
from pixelmill.transforms.codecs.pixels import Request
from pixelmill.transforms.core.errors import DataError, brief, raise_if_machine_fault, warn
from pixelmill.transforms.core.spec import Array

VOID = 255
LOSSY = "masks in a lossy format"

_JPEG_IN_TIFF = (6, 7, 34892)
# Opening a source decodes no more than a few masks, of a moderate size.
_MOST_DECODED, _MOST_PIXELS = 8, 2**24
# Of remote masks, each of which takes a request, no more than these are looked at.
_MOST_REMOTE = 8


def check_masks(source: str, index: Index, paths: Sequence[str], labels: Collection[int]) -> None:
    """Count and warn of masks in a lossy format, and of a few whose numbers are no `labels`."""
    looked_at = "masks"
    if len(paths) > _MOST_REMOTE and storage.is_url(paths[0]):
        paths, looked_at = paths[:: -(-len(paths) // _MOST_REMOTE)], "masks that were looked at"
    lossy = dict.fromkeys(compress(paths, map_files(_is_lossy, paths)))
    note_all(index, LOSSY, lossy)
    if lossy:
        warn(
            f"{source}: {len(lossy):,} of {len(paths):,} {looked_at}, such as "
            f"{next(iter(lossy))!r}, are in a lossy format such as JPEG, which makes up class "
            "numbers along every edge. Export them again as PNG or, for two classes, threshold "
            "them after Decode."
        )
    exact = [path for path in paths if path not in lossy]
    for path in exact[:: len(exact) // (_MOST_DECODED + 1) + 1]:
        with suppress(DataError):  # it is reported with its sample
            if (frame := frame_by_ranges(storage.file(path))) and frame[0] * frame[
                1
            ] > _MOST_PIXELS:
                continue
            mask = decode_mask(read_bytes(path), Request(max_pixels=_MOST_PIXELS))
            if doubt := stray_numbers(mask, labels):
                index.note("masks found with stray numbers", path)
                warn(f"{source}: the mask {path!r} {doubt}")
                return


def _is_lossy(path: str) -> bool:
    """Go by content: a JPEG may be called .png, and a PNG .jpg."""
    start = read_start(path, 16)
    format = format_of(start)
    if format == "WEBP" and start[12:] == b"VP8X":
        data, at = read_start(path, None), 12
        while at < len(data) and data[at : at + 4] != b"VP8 ":
            at += 8 + (int.from_bytes(data[at + 4 : at + 8], "little") + 1) // 2 * 2
        return at < len(data)
    if format == "TIFF":
        import tifffile

        try:
            with storage.open_file(path) as binary, tifffile.TiffFile(binary, name="") as file:
                return file.pages.first.compression in _JPEG_IN_TIFF
        except Exception as error:  # a damaged file is reported with its sample
            raise_if_machine_fault(error)
    return format in LOSSY_FORMATS or (format == "WEBP" and start[12:] == b"VP8 ")


def stray_numbers(mask: Array, labels: Collection[int]) -> str:
    """Say what a mask holds that is none of `labels`, if anything."""
    if mask.dtype.kind != "u" or mask.itemsize > 2:
        return ""
    values = set(np.flatnonzero(np.bincount(mask.ravel())).tolist())
    # Ringing crowds round black and white, where a soft matte also has the greys between.
    ringing = values >= {0, 1, 2, 253, 254, 255} and values.isdisjoint(range(112, 144))
    stray = sorted(values - {0, VOID, *labels})
    if not stray or not (labels or ringing):
        return ""
    return (
        f"holds {brief(stray)}, which are no numbers of its classes. Was it once a JPEG, or "
        "resized smoothly? If these numbers are meant, name them with classes=."
    )
