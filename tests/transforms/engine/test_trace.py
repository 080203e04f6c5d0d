import numpy as np
import pytest
from scenes import scene
from support import assert_same, encode, picture

from pixelmill import transforms as T


def test_each_step_has_its_draws_and_result():
    ops = [
        T.Decode(),
        T.RandomCrop(20),
        T.RandomErasing(1.0),
        T.RandomHorizontalFlip(),
        T.ToTensor(),
    ]
    photo = encode(picture())
    trace = T.Pipeline(ops, mask_fill=1).trace(photo, seed=3)
    assert [step.op for step in trace.steps] == ops
    for number, step in enumerate(trace.steps):
        assert_same(step.result, T.Pipeline(ops[: number + 1])(photo, seed=3))
    assert_same(trace.output, trace.steps[-1].result)
    top, left = (draw.value for draw in trace.steps[1].draws)
    assert trace.steps[1].moves == [T.Window(top, left, 20, 20)]
    assert_same(trace.steps[1].result, T.Decode()(photo)[top : top + 20, left : left + 20])


def test_every_row_comes_back_clipped_to_the_source():
    trace = T.Pipeline([T.Resize((30, 40)), T.Pad(10), T.ToTensor()]).trace(picture())
    back = trace.invert(boxes=[[15, 15, 20, 60], [0, 0, 5, 5]], keypoints=[[[0, 15, 0.9]]])
    assert back["boxes"].tolist() == [[10, 10, 20, 60], [0, 0, 0, 0]]
    assert_same(back["keypoints"], np.float32([[[-20, 10, 0.9]]]))
    assert trace.invert(masks=np.ones((2, 1, 50, 60)))["masks"].shape == (2, 1, 60, 80)
    assert trace.invert(boxes=[], masks=[])["masks"].shape == (0, 60, 80)
    with pytest.raises(T.SpecError, match=r"invert: .*50 x 60"):
        trace.invert(mask=np.ones((25, 30)))


def test_a_mask_is_filled_where_the_output_showed_nothing():
    source = scene()
    trace = T.Pipeline([T.Crop((5, 6), 30), T.Rotate(90), T.Resize(60)], mask_fill=255).trace(
        source
    )
    expected = np.full_like(source["mask"], 255)
    expected[5:35, 6:36] = source["mask"][5:35, 6:36]
    assert_same(trace.invert(mask=trace.output["mask"])["mask"], expected)


def test_boxes_come_back_from_the_outputs_format():
    finish = T.ConvertBoundingBoxFormat("cxcywh", normalized=True)
    trace = T.Pipeline([T.Resize(30), finish]).trace(picture())
    assert trace.invert(boxes=[[0.5, 0.5, 0.5, 1]])["boxes"].tolist() == [[20, 0, 60, 60]]


def test_keypoints_come_back_through_a_warp_and_a_mirror():
    source = scene()
    ops = [T.Pad(60), T.RandomAffine(90, shear=20), T.RandomChoice([T.HorizontalFlip()])]
    trace = T.Pipeline(ops, flip_pairs=[(0, 1)]).trace(source, 1)
    back = trace.invert(keypoints=trace.output["keypoints"])
    np.testing.assert_allclose(back["keypoints"], source["keypoints"], atol=1e-3)


@pytest.mark.parametrize(
    "op",
    [
        T.ElasticTransform(),
        T.FiveCrop(9),
        T.Lambda(lambda image: image[::2]),
        T.RandomApply([T.Lambda(lambda image: image[1:])], p=1),
    ],
)
def test_a_step_with_no_inverse_is_named(op):
    trace = T.Pipeline([T.Pad(1), op]).trace(picture())
    with pytest.raises(T.SpecError, match=f"step 1, {op.name}, has no inverse"):
        trace.invert(boxes=[[0, 0, 1, 1]])


def test_a_trace_shows_the_draws_of_an_erasing_op():
    trace = T.Pipeline([T.CutOut(1, fill=9)]).trace(np.zeros((20, 30), np.uint8), seed=0)
    assert [draw.value for draw in trace.steps[0].draws] == np.argwhere(trace.output)[0].tolist()


def test_a_box_comes_back_through_a_letterbox():
    box = np.float32([[100, 40, 300, 440]])
    trace = T.Pipeline([T.Letterbox(416)]).trace(image=np.zeros((480, 640, 3), np.uint8), boxes=box)
    predicted = [[65, 78, 195, 338]]  # times 0.65, and 52 rows down
    np.testing.assert_allclose(trace.output["boxes"], predicted, atol=1e-3)
    np.testing.assert_allclose(trace.invert(boxes=predicted)["boxes"], box, atol=1e-3)


def test_a_crop_of_rows_does_not_pass_for_one_of_channels():
    record = T.Pipeline([T.Lambda(lambda x: x[10:20])]).trace(np.zeros((40, 60, 3), np.uint8))
    with pytest.raises(T.SpecError, match="Lambda, has no inverse"):
        record.invert(boxes=[[0, 0, 2, 2]])


def test_a_trace_shows_the_magnitudes_that_timm_would_draw():
    trace = T.Pipeline([T.TimmRandAugment("rand-m9-mstd0.1-p1")]).trace(picture(20, 20), seed=0)
    normals = [value for name, value in trace.steps[0].draws if name == "normal"]
    assert normals == pytest.approx([9, 9], abs=0.5)
