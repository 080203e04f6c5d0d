"""The JSON Schema, as the jsonschema package reads it."""

import importlib
import json
import pkgutil

import op_cases
import pytest

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main
from pixelmill.serialization.json_schema import json_schema

pytestmark = pytest.mark.heavy

OPS = [
    case[0] if isinstance(case, tuple) else case
    for module in pkgutil.iter_modules(op_cases.__path__)
    for case in importlib.import_module(f"op_cases.{module.name}").CASES
]
PIPELINE = T.Pipeline([T.Decode(), T.RandomApply([T.Resize(8)], p=0.25)])
PHOTOS = ds.ImageFolder("photos", classes={"cat": 1})
DATASETS = [
    PHOTOS.split([0.5, 0.5])[0].cache(9).shuffle().shard().map(PIPELINE, "image").batch(4),
    PHOTOS.concat(ds.Table("a.csv")).subset([2, 1]).sample([1, 2]).rename(label="y").at_epoch(1),
    ds.Tar(["a.tar"]).take(3).repeat(2).select("image"),
    ds.Coco("images", "a.json").map(T.Decode()).combine(T.Mosaic(8), 4),
    ds.Voc("voc", "train"),
    ds.Yolo("data.yaml", "val"),
    ds.MaskFolder("images", "masks"),
    ds.Cifar10("cifar", "test").balance(3).limit(5),
]


@pytest.fixture(scope="module")
def validator():
    draft = pytest.importorskip("jsonschema").Draft7Validator
    schema = json.loads(json.dumps(json_schema(), allow_nan=False))
    draft.check_schema(schema)
    return draft(schema)


def test_all_that_is_saved_is_valid(validator):
    for saved in [op for op in OPS if not isinstance(op, T.Lambda)] + DATASETS:
        validator.validate({"$schema": "s.json", **json.loads(serialization.dumps(saved))})


@pytest.mark.parametrize("saved", [PIPELINE, DATASETS[0]], ids=["pipeline", "dataset"])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"Resize"', '"Resise"'),
        ('"antialias"', '"antialiasing"'),
        ('"bilinear"', '"linear"'),
        ('"size":8', '"size":0'),
        ('"size":8,', ""),
        ('"p":0.25', '"p":25'),
        ('"Decode","params"', '"Decode","parameters"'),
        ('"version":1', '"version":1,"seed":1'),
    ],
)
def test_what_load_refuses_is_invalid(validator, saved, right, wrong):
    text = json.dumps(json.loads(serialization.dumps(saved)), separators=",:").replace(right, wrong)
    with pytest.raises(serialization.FormatError):
        serialization.loads(text)
    assert not validator.is_valid(json.loads(text))


def test_the_command_prints_it(capsys):
    assert main(["schema"]) == 0
    assert json.loads(capsys.readouterr().out) == json_schema()
