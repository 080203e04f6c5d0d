"""The stage that makes a sample of each window of each image."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from pixelmill.dataset.core.base import step
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Rows
from pixelmill.dataset.order.expand import Expand
from pixelmill.dataset.order.shapes import Shapes
from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, SpecError, name_step
from pixelmill.transforms.core.moves import Window
from pixelmill.transforms.core.params import Between, Count, Pair
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.reading import files_in
from pixelmill.transforms.engine.stitching import TILE_COLUMNS
from pixelmill.transforms.ops.bases.geometric import height_and_width, move_batch
from pixelmill.transforms.ops.decode import FileWindow

_Side = Annotated[int, Between(1, 2**31 - 1)]


@step("tiles")
class Tiles(Expand):
    """See `Dataset.tiles`."""

    size: _Side | Pair[_Side]
    overlap: Count | Pair[Count] = 0

    def validate(self) -> None:
        if min(self._stride) < 1:
            self._refuse("overlap", f"a number of pixels below the size, {self.size}")
        super().validate()
        self._shapes  # noqa: B018 (a chain that cannot work fails here)

    @cached_property
    def _tile(self) -> tuple[int, int]:
        return height_and_width(self.size)

    @cached_property
    def _stride(self) -> tuple[int, int]:
        down, across = height_and_width(self.overlap)
        return self._tile[0] - down, self._tile[1] - across

    @cached_property
    def sample_schema(self) -> Schema:
        before = self.data.sample_schema
        cut = before.roles.named(before.columns, "image", "mask")
        files = {name: spec for name in cut if (spec := before.columns[name]).dtype == "encoded"}
        rest = replace(before, columns={n: s for n, s in before.columns.items() if n not in files})
        height, width = self._tile
        try:
            named = before.roles.named(rest.columns, "image")
            images = {name: rest.columns[name].as_image() for name in named}
            whole = next(iter(images.values()), Spec(None, None).as_image())
            rest = annotation_specs.moved(rest, whole, whole.replace(height=height, width=width))
        except SpecError as error:
            name_step(error, self.name)
            raise
        # A column of which nothing is known may yet be a file.
        tiles = {
            name: spec.replace(height=height, width=width)
            for name, spec in images.items()
            if rest.columns[name].shape is not None or rest.columns[name].layout
        }
        return replace(rest, columns={**before.columns, **rest.columns, **tiles, **TILE_COLUMNS})

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes.of_images(self.data, (), self.name)

    @cached_property
    def _sizes(self) -> Rows:
        """Each image's height and width. One with no readable header counts as one tile."""
        sizes = np.stack(np.divmod(self._shapes.in_epoch(Epoch()), 1 << 32), axis=1)
        return np.where(sizes, sizes, self._tile)

    def _grid(self, sizes: Rows) -> Any:
        """Return the number of tiles down and across."""
        return 1 - np.minimum(self._tile - sizes, 0) // self._stride

    def _count_parts(self) -> Rows:
        counts: Rows = self._grid(self._sizes).prod(axis=1)
        self._countable(sum(counts.tolist()))
        return counts

    def _keep_part(self, sample: Batch, row: int, part: int) -> None:
        size = self._sizes[row]
        grid, (height, width) = self._grid(size), size.tolist()
        inward = np.maximum(size - self._tile, 0)
        top, left = np.minimum(np.multiply(divmod(part, grid[1]), self._stride), inward).tolist()
        window = Window(top, left, *self._tile)
        names, files, images = list(sample.columns), {}, []
        for name in sample.roles.named(names, "image", "mask"):
            is_mask = sample.roles.of[name] == "mask"
            if column := files_in(sample, name):
                files[name] = [FileWindow(column, window, (height, width), is_mask=is_mask)]
                del sample.columns[name]  # it is cut when it is decoded
            elif not is_mask:
                images.append(image := sample.images(name))
                if (image.height, image.width) != (height, width):
                    raise DataError(FileWindow.misfit(image, (height, width)))
        move_batch(sample, images, Moved(self.name, [window], height, width))
        sample.columns = {name: files.get(name) or sample.columns[name] for name in names}
        sample.put("tile_of", row)
        sample.put("tile_count", int(grid.prod()))
        sample.put("tile_window", np.array(window[:4], np.int64))
        sample.put("tile_moved", False)
        sample.put("whole_size", size.copy())

    def sample_fingerprint(self) -> str:
        return digest([super().sample_fingerprint(), self._sizes])
