"""The TIFF that stands for a window of another file, and decodes as that window would.

Its first page has the stored values. A palette, or the format's own way to 8 bits, may give other
colours than those do in a TIFF. A second page then has the colours.
"""

from io import BytesIO
from typing import Any

import numpy as np

from pixelmill.transforms.codecs.file import Ranged
from pixelmill.transforms.codecs.files import Files
from pixelmill.transforms.codecs.formats import format_of
from pixelmill.transforms.codecs.mask import holds_indices
from pixelmill.transforms.codecs.tiff_directory import (
    BITS,
    EXTRA_SAMPLES,
    ON_NEXT_PAGE,
    PHOTOMETRIC,
    SAMPLES,
    SHOWN,
    Directory,
)
from pixelmill.transforms.core.spec import Array

_GREY, _RGB, _PALETTE, _CMYK = 1, 2, 3, 5
# The kinds of extra sample that are alpha.
_ALPHAS = (1, 2)


def lone_format(file: Files) -> str | None:
    """Return the format of a column's one file. A large TIFF is not read for that."""
    if file.ranged(0):
        return "TIFF"
    file.read_alone()
    return format_of(file.content(0))


def is_indexed(file: Files) -> bool:
    """Say whether a column's one file has a palette, or one bit for each pixel."""
    if page := _directory(file):
        has_both = page.number(SHOWN) == ON_NEXT_PAGE and page.number(SAMPLES, 1) == 1
        return has_both or page.number(PHOTOMETRIC) == _PALETTE or page.number(BITS, 1) == 1
    return holds_indices(file.content(0))


def may_show_otherwise(file: Files, stored: Array) -> bool:
    """Say whether a file may have other colours than its (H, W, C) values have in a plain TIFF."""
    if page := _directory(file):
        if page.number(SHOWN) == ON_NEXT_PAGE:
            return True
        # Further bands need not make colours at all.
        has_colours = stored.shape[2] in ((4,) if page.number(PHOTOMETRIC) == _CMYK else (1, 3))
        return has_colours and stored.dtype == np.uint16
    content = file.content(0)
    is_keyed = format_of(content) == "PNG" and stored.shape[2] in (1, 3) and b"tRNS" in content
    return stored.dtype == np.uint16 or is_keyed or content.startswith((b"P5", b"P6"))


def _directory(file: Files) -> Directory | None:
    return Directory.of(file.ranged(0) or Ranged.of(file.content(0)))


def tile_file(whole: Files, stored: Array, shown: Array | None) -> bytes:
    """Return the file of some (H, W, C) values of `whole`, and of their colours if `shown`."""
    import tifffile

    buffer = BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        mark = [] if shown is None else [(SHOWN, "I", 1, ON_NEXT_PAGE, True)]
        file.write(**_page(stored) | _plain_bands(whole, stored), extratags=mark)
        if shown is not None:
            file.write(**_page(shown))
    return buffer.getvalue()


def _page(pixels: Array) -> dict[str, Any]:
    channels = pixels.shape[2]
    return {
        "data": pixels if channels > 1 else pixels[..., 0],
        "photometric": "rgb" if channels in (3, 4) else "minisblack",
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": ["unassalpha"] if channels in (2, 4) else None,
    }


def _plain_bands(whole: Files, stored: Array) -> dict[str, Any]:
    """Return the settings that keep a TIFF's last band, such as infrared, from becoming alpha."""
    page = _directory(whole) if stored.shape[2] in (2, 4) else None
    if not page or page.number(EXTRA_SAMPLES) in _ALPHAS:
        return {}
    if page.number(PHOTOMETRIC) == _GREY:
        return {"photometric": "minisblack", "extrasamples": None}
    return {"extrasamples": ["unspecified"]} if page.number(PHOTOMETRIC) == _RGB else {}
