"""What `preview` and `show` share: choosing samples, taking images apart, and saving the sheet."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.drawing import Tile, grid
from pixelmill.image_files import LONGEST_SIDE
from pixelmill.inputs import PathLike
from pixelmill.outputs import vacant
from pixelmill.transforms.core.atomic import replacing


def sheet_file(command: str, output: PathLike | None, force: bool) -> Path | None:
    """Return where the sheet is to be saved, once that is known to be possible."""
    target = None if output is None else vacant(output, force)
    if target and target.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise T.ParameterError(f"{command}: {output} must end in .png, .jpg or .webp")
    return target


def save_sheet(command: str, sheet: Image.Image, target: Path) -> None:
    """Write the sheet whole or not at all."""
    kind = Image.registered_extensions()[target.suffix.lower()]
    if max(sheet.size) > LONGEST_SIDE[kind]:
        raise T.ParameterError(
            f"{command}: a sheet of {sheet.height} x {sheet.width} is too large for {kind}. "
            "Write a .png file, or show fewer pictures."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        sheet.save(file, kind)


def spread(command: str, data: ds.Dataset, samples: int, seed: int) -> ds.Dataset:
    """Return samples at even steps through the data, or its first batch."""
    if not len(data):
        raise T.ParameterError(f"{command}: the data has no samples")
    rows = even_steps(len(data), 1 if data.full_batch_size else samples)
    return data.at_epoch(0, seed).subset(rows)


def even_steps(length: int, count: int) -> list[int]:
    """Return at most `count` rows, from the first to the last."""
    return sorted({round(row) for row in np.linspace(0, length - 1, min(count, length))})


def apart(batch: Mapping[str, Any], count: int) -> Iterator[dict[str, Any]]:
    """Yield a batch's samples, with the columns that have an entry for each."""
    columns = {name: column for name, column in batch.items() if rows_in(column) == count}
    return ({name: column[row] for name, column in columns.items()} for row in range(count))


def rows_in(column: Any) -> int | None:
    """Return the length of a list or array, or None for anything else."""
    has_rows = isinstance(column, list | tuple) or getattr(column, "ndim", 0) > 0
    return len(column) if has_rows else None


def frames_of(name: str, pixels: Any, layout: str | None) -> Any:
    """Return an image, or a stack of them, as (N, H, W, C)."""
    detail = described(pixels)
    pixels = pixels[..., None] if layout == "HW" or pixels.ndim == 2 else pixels
    if pixels.ndim < 3 or pixels.dtype.kind not in "buif" or not pixels.size:
        raise T.SpecError(f"cannot draw {name}: it is {detail}, which is no image")
    pixels = np.moveaxis(pixels, -3, -1) if layout == "CHW" else pixels
    return pixels.reshape(-1, *pixels.shape[-3:])


def described(pixels: Any) -> str:
    """Return the line that stands under an image."""
    return f"{pixels.dtype} {pixels.shape}"


def heading_of(sample: Mapping[str, Any], name: str, title: str = "") -> str:
    """Return what an image is called: `title` or its file's name, and its column if unusual."""
    title = title or Path(str(sample.get("path", "source"))).name
    return title if name == "image" else f"{title}, {name}"


def in_rows(tiles: list[Tile], across: int, side: int) -> Image.Image:
    """Lay tiles out, `across` to a row."""
    return grid([tiles[at : at + across] for at in range(0, len(tiles), across)], side)
