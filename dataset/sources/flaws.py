"""Counts what the sources that list folders pass over, and says when it matters."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.listing import HEIC_EXTENSIONS, IMAGE_EXTENSIONS, Lister, is_junk
from pixelmill.dataset.sources.many_files import map_files
from pixelmill.dataset.sources.text import read_start
from pixelmill.transforms.codecs.formats import format_of
from pixelmill.transforms.core.errors import warn

NO_IMAGE, NO_LABELS = "labels without an image", "images without labels"

# Pictures that people keep among the others, in formats that are listed only on request.
UNREAD_EXTENSIONS = (
    *HEIC_EXTENSIONS,
    *(".jxl", ".j2k", ".jpx", ".jpf", ".jxr", ".qoi", ".tga", ".pcx", ".dib", ".dds", ".psd"),
    *(".svg", ".exr", ".hdr", ".pfm", ".dcm", ".dicom", ".nii", ".nii.gz", ".svs", ".fits"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"),
)
_ENDING = re.compile(r"\.[a-z][a-z0-9]*$", re.IGNORECASE)


def note_all(index: Index, flaw: str, examples: Iterable[str]) -> None:
    """Count a flaw once for each file that has it."""
    for example in examples:
        index.note(flaw, example)


def note_repeats(index: Index, flaw: str, names: Iterable[str]) -> None:
    """Count each name that has come before."""
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            index.note(flaw, name, count - 1)


def warn_at(share: float, source: str, index: Index, flaw: str, total: int, advice: str) -> None:
    """Warn if more than `share` of `total` have a flaw for which no sample is dropped."""
    if index.mended[flaw] > share * total:
        warn(f"{source}: {index.describe(flaw)}, out of {total:,}. {advice}")


def count_unlisted(index: Index, lister: Lister) -> list[str]:
    """Count the pictures that `lister` passed over, and return their paths.

    Those that the user did not choose to leave out are warned of, however few.
    """
    passed = [path for path in dict.fromkeys(lister.ignored) if not is_junk(os.path.basename(path))]
    known = [path for path in passed if path.lower().endswith(IMAGE_EXTENSIONS + UNREAD_EXTENSIONS)]
    # Downloads often lose their ending, or gain a tail: photo.jpg_large.
    bare = [path for path in passed if not _ENDING.search(path)]
    nameless = list(compress(bare, map_files(_is_picture, bare)))
    if lister.extensions != IMAGE_EXTENSIONS:
        note_all(index, "images left out by extensions=", known + nameless)
        return known + nameless
    note_all(index, "images in formats that are not read", known)
    note_all(index, "images without a file ending left out", nameless)
    if known:
        warn(
            f"{lister.source}: {len(known)} files, such as {known[0]!r}, are of formats that are "
            f"not read: left out. {how_to_list(known, index)}"
        )
    if nameless:
        warn(
            f"{lister.source}: {len(nameless)} images, such as {nameless[0]!r}, have no ending "
            "such as .jpg: left out. Rename them."
        )
    return known + nameless


def _is_picture(path: str) -> bool:
    start = read_start(path, 132)
    return bool(format_of(start)) or start[128:] == b"DICM"


def how_to_list(unread: Sequence[str], index: Index) -> str:
    """Return the cure for files of unread formats, which keeps the images that `index` has."""
    if not (heic := [path for path in unread if path.lower().endswith(HEIC_EXTENSIONS)]):
        return "Convert them, or list them with extensions= and decode them with a function."
    names = [*heic, *index.names.take(list(range(len(index.names))))]
    endings = sorted({os.path.splitext(name)[1].lower() for name in names})
    return f"For HEIC, install pixelmill's 'heic' extra and pass extensions={endings}."
