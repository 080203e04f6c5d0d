"""A user's own draws and collating, and padding with a fill."""

import numpy as np
import pytest
from support import assert_same, encode, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T

IMAGES = [picture(4, 6), picture(5, 3), picture(2, 2)]
TOKENS = [np.array([5, 6, 7]), np.array([8]), np.array([], np.int64)]


def draw(sample, rng):
    return {**sample, "draw": rng.random()}


def draws(data, seed=0, **options):
    loader = ds.Loader(data.select("draw").batch(4), seed=seed, **options)
    return [np.concatenate([batch["draw"] for batch in loader]).tolist() for _ in range(2)]


def test_a_functions_draws_depend_only_on_seed_epoch_and_position():
    numbers = ds.Arrays(number=np.arange(8))
    data = numbers.map(draw, rng=True)
    one, two = draws(data, workers=0)
    assert len({*one, *two, *draws(data, seed=1)[0]}) == 24
    assert draws(data, workers=3) == [one, two]
    assert draws(data.map(draw, rng=True))[0] != one
    assert draws(numbers.shard(1, 2).map(draw, rng=True))[0] == one[1::2]
    assert draws(numbers.map(lambda _, r: r.random(), "number", "draw", rng=True))[0] == one


def test_a_function_gets_the_draws_that_an_op_would():
    class Draw(T.Operation):
        def apply(self, image, rng):
            return image * rng.random()

    data = ds.Arrays(image=np.ones((3, 2, 2)))
    ours = data.map(Draw().apply, "image", rng=True).batch(3)
    assert_same(ours.at_epoch(1)[0]["image"], data.map(Draw()).batch(3).at_epoch(1)[0]["image"])


def test_after_batch_a_function_draws_once_for_each_batch():
    data = ds.Arrays(number=np.arange(8)).batch(2).map(draw, rng=True)
    assert len({batch["draw"] for epoch in (0, 1) for batch in data.at_epoch(epoch)}) == 8


def test_draws_cannot_be_cached_or_given_to_an_op():
    data = ds.Arrays(image=IMAGES)
    with pytest.raises(T.ParameterError, match="would freeze"):
        data.map(draw, rng=True).cache()
    with pytest.raises(T.ParameterError, match="draws of its own"):
        data.map(T.Identity(), rng=True)


def test_a_function_collates_the_good_samples_in_order():
    def collate(samples):
        return {"pixels": np.concatenate([s["image"].reshape(-1, 3) for s in samples]), "name": "x"}

    files = [encode(image, "PNG") for image in IMAGES]
    data = ds.Arrays(image=[files[0], b"broken", *files[1:]]).map(T.Decode())
    (batch,) = ds.Loader(data.batch(4, collate=collate), on_error="skip")
    assert_same(batch["pixels"], np.concatenate([image.reshape(-1, 3) for image in IMAGES]))
    assert batch["name"] == "x"


def test_a_collate_function_must_return_a_dict():
    with pytest.raises(T.SpecError, match="returned list"):
        ds.Arrays(image=IMAGES).batch(3, collate=list)[0]


def test_ops_refuse_a_batch_whose_rows_a_function_has_changed():
    data = ds.Arrays(image=IMAGES).batch(3, collate=lambda rows: {"image": [rows[0]["image"]]})
    with pytest.raises(T.SpecError, match="3 samples into 1 of 'image'"):
        data.map(T.ToTensor())[0]


def test_tokens_are_padded_with_or_without_images():
    masks = [np.ones_like(row) for row in TOKENS]
    text = ds.Arrays(input_ids=TOKENS, labels=TOKENS, attention_mask=masks)
    batch = text.batch(3, collate="pad", fill=9)[0]
    assert batch["input_ids"].tolist() == [[5, 6, 7], [8, 9, 9], [9, 9, 9]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]
    assert "pixel_mask" not in batch
    fill = {"input_ids": 1000, "image": (1, 2, 3)}
    batch = text.zip(ds.Arrays(image=IMAGES)).batch(3, collate="pad", fill=fill)[0]
    assert batch["input_ids"][1].tolist() == [8, 1000, 1000]
    assert batch["image"][2, -1, -1].tolist() == [1, 2, 3]
    assert_same(batch["image"][2, :2, :2].copy(), IMAGES[2])


def test_a_tokenizers_lists_are_padded_if_fill_names_them():
    def tokenize(sample):
        ids = list(sample["text"].encode())
        return {"input_ids": ids, "labels": ids}

    data = ds.Arrays(text=["ab", "c"]).map(tokenize)
    batch = data.batch(2, collate="pad", fill={"input_ids": 0, "labels": -100})[0]
    assert batch["input_ids"].tolist() == [[97, 98], [99, 0]]
    assert batch["labels"].tolist() == [[97, 98], [99, -100]]
    assert data.batch(2, collate="pad")[0]["labels"] == [[97, 98], [99]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fill": 1}, "'pad', since fill is given"),
        ({"collate": "pad", "fill": {"imag": 1}}, "fill names 'imag'"),
        ({"collate": "pad", "fill": 1000}, "A dict gives each column its own fill"),
    ],
)
def test_a_fill_that_cannot_work_is_refused(options, message):
    with pytest.raises((T.SpecError, T.ParameterError), match=message):
        ds.Arrays(image=IMAGES).batch(3, **options)[0]


@pytest.mark.heavy
def test_tokens_may_be_tensors():
    torch = pytest.importorskip("torch")
    data = ds.Arrays(image=IMAGES, ids=TOKENS).map(torch.tensor, "ids")
    assert data.batch(3, collate="pad")[0]["ids"].tolist() == [[5, 6, 7], [8, 0, 0], [0, 0, 0]]


def test_padding_invents_no_objects():
    boxes = [np.tile(np.float32([0, 0, 2, 2]), (len(ids), 1)) for ids in TOKENS]
    data = ds.Arrays(image=IMAGES, boxes=boxes, class_labels=TOKENS, input_ids=TOKENS)
    batch = data.batch(3, collate="pad")[0]
    assert_same(batch["class_labels"], TOKENS)
    assert batch["input_ids"].shape == (3, 3)
