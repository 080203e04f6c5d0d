"""Users' ops that see annotations and partners."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T


@T.register("tests.CropToOne")
class CropToOne(T.GeometricOp):
    def moves(self, height, width, rng, *, boxes, mask=None):
        x0, y0, x1, y1 = boxes[rng.integers(len(boxes))].round().astype(int)
        boxes[:] = 0
        if mask is not None:
            assert mask.shape == (height, width)
            mask[:] = 99
        return [T.Window(y0, x0, y1 - y0, x1 - x0)]


@T.register("tests.CropToClass")
class CropToClass(T.GeometricOp):
    column: str = "mask"

    def moves(self, height, width, rng, **columns):
        rows, across = np.nonzero(columns[self.column] == 1)
        return [T.Window(rows.min(), across.min(), np.ptp(rows) + 1, np.ptp(across) + 1)]


@T.register("tests.DropSome")
class DropSome(T.SampleOp):
    def apply(self, sample, rng):
        keep = rng.random(len(sample["boxes"])) < 0.5
        sample["image"][0] = 0
        return {**sample, **self.instances([sample], keep), "kept": int(keep.sum())}


@T.register("tests.Brightest")
class Brightest(T.CombineOp):
    def apply(self, samples, rng):
        image = np.max([sample["image"] for sample in samples], 0)
        return {**samples[0], **self.instances(samples), "image": image, "draw": rng.random()}


@T.register("tests.Careless")
class Careless(T.SampleOp):
    column: str

    def apply(self, sample, rng):
        return {**sample, self.column: sample[self.column][:1]}


def sample(seed=0):
    mask = np.zeros((20, 30), np.uint8)
    mask[2:8, 3:13], mask[10:18, 15:29] = 1, 2
    boxes = np.array([[3, 2, 13, 8], [15, 10, 29, 18]], np.float32)
    image = noise(20, 30, 3) // (1 + seed)
    return {"image": image, "mask": mask, "boxes": boxes, "labels": np.array([1, 2])}


def dataset(count=6):
    samples = [sample(seed) for seed in range(count)]
    return ds.Arrays(**{name: [one[name] for one in samples] for name in samples[0]})


@pytest.mark.parametrize("op", [CropToOne(), CropToClass(), DropSome()])
def test_they_keep_the_contract(op):
    T.check_op(op, sample())


@pytest.mark.parametrize("crop", [CropToOne(), CropToClass()])
def test_moves_gets_the_columns_as_they_stand(crop):
    chain = [T.RandomHorizontalFlip(), T.Resize((40, 60)), T.RandomApply([crop], 1.0)]
    for got in dataset().map(chain).batch(3, collate="list").at_epoch(0):
        for mask, boxes, labels in zip(got["mask"], got["boxes"], got["labels"], strict=True):
            assert np.unique(mask).tolist() == labels.tolist()
            assert boxes.tolist() == [[0, 0, *mask.shape[::-1]]]


def test_a_parameter_finds_its_column_by_role_too():
    given = {"image": sample()["image"], "bboxes": [[3, 2, 13, 8]]}
    got = T.Pipeline([CropToOne()], roles={"bboxes": "boxes"})(given)
    assert_same(got["image"], given["image"][2:8, 3:13])


def test_a_missing_column_fails_when_the_chain_is_made():
    with pytest.raises(T.SpecError, match="CropToOne: needs the column 'boxes'"):
        dataset().select("image").map(CropToOne())


def test_a_sample_op_writes_any_column_and_leaves_its_input_alone():
    given = sample()
    chain = T.Pipeline([T.ToTensor(), DropSome(), T.RandomHorizontalFlip(1.0)])
    results = [chain(given, seed=seed) for seed in range(12)]
    assert {got["kept"] for got in results} == {0, 1, 2}
    for got in results:
        assert got["boxes"][:, 0].tolist() == [{1: 17, 2: 1}[n] for n in got["labels"]]
        assert_same(got["image"][1], T.ToTensor()(given["image"])[1, :, ::-1])
    assert_same(given, sample())


def test_a_sample_op_gets_arrays_for_pillow_images():
    given = sample() | {name: Image.fromarray(sample()[name]) for name in ("image", "mask")}
    assert_same(DropSome()(given, seed=1), DropSome()(sample(), seed=1))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("labels", "one entry for each of the 2"),
        ("image", "'mask' is 20 x 30 but its image is 1 x"),
    ],
)
def test_a_result_whose_columns_do_not_fit_is_refused(column, message):
    with pytest.raises(T.SpecError, match=f"Careless: .*{message}"):
        Careless(column)(sample())


def test_instances_are_counted_without_boxes_too():
    given = {"image": noise(4, 4, 3), "masks": np.ones((2, 4, 4), bool), "labels": [1, 2]}
    with pytest.raises(T.SpecError, match="'labels' must have one entry for each of the 2"):
        Careless("labels")(given)


def test_a_combine_op_is_seeded_for_any_workers_and_batches():
    data = dataset().combine(Brightest(), 3, seed=4).map(T.RandomHorizontalFlip())
    alone = list(data.at_epoch(0))
    assert len({one["draw"] for one in alone}) == 6
    assert all(one["labels"].tolist() == [1, 2] * 3 for one in alone)
    with ds.Loader(data.batch(6), workers=2) as loader:
        (batch,) = loader
    for name in ("image", "boxes", "draw"):
        assert_same(list(batch[name]), [np.asarray(one[name])[()] for one in alone])
    assert serialization.loads(serialization.dumps(Brightest())) == Brightest()
