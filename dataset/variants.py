"""A source and a stage with the conventions of imported graphs."""

from collections import Counter

import numpy as np

from pixelmill.dataset.base import step
from pixelmill.dataset.sources.instances import FLAGS
from pixelmill.dataset.sources.source import number_classes
from pixelmill.dataset.sources.voc import Voc, _Annotations, _parse, _text
from pixelmill.dataset.stages.join import Zip
from pixelmill.transforms.schema import Schema


@step("zip_shortest")
class ZipShortest(Zip):
    """A `zip` that ends with the shortest of its datasets."""

    def __len__(self) -> int:
        return min(map(len, self._parents))


@step("VocObjects")
class VocObjects(Voc):
    """`Voc` with a column `truncated`, and with labels that number the split's own names from 0."""

    @property
    def _schema(self) -> Schema:
        schema = super()._schema
        roles = schema.roles.declare({"truncated": "instance"})
        return Schema({**schema.columns, "truncated": FLAGS}, roles, schema.partial)

    def _scan(self) -> _Annotations:
        index = super()._scan()
        flags: list[bool] = []
        for count in Counter(index.owners).values():
            objects = _parse(index.places[len(flags)].rpartition(", line")[0]).findall("object")
            flags += [_text(item, "truncated").lower() in ("1", "true") for item in objects[:count]]
        index._table["truncated"] = np.array(flags, bool)
        index.roles = self._schema.roles
        if vars(self)["classes"] is None:
            names = {number: name for name, number in index.numbers.items()}
            index.numbers = number_classes(sorted({names[label] for label in index.labels}))
            index._table["labels"][:] = [index.numbers[names[label]] for label in index.labels]
        return index
