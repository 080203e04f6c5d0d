"""A Pillow image or a bare array meets the same checks as a file, and comes out alike."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same, noise

from pixelmill import transforms as T

IMAGE = noise(9, 8, 3)
FORMS = [Image.fromarray(IMAGE), np.asfortranarray(IMAGE)]


@pytest.mark.parametrize("image", FORMS)
@pytest.mark.parametrize(
    "ops",
    [
        [T.ToTensor(), T.Rescale(1 / 255, 0)],
        [T.ToTensor(), T.Normalize([127], [58])],
        [T.ToTensor(), T.RandomSolarize(128)],
        [T.Normalize([100], [50]), T.ColorJitter(0.4)],
    ],
)
def test_mistaken_ranges_are_refused(ops, image):
    with pytest.raises(T.SpecError, match="step 1"):
        T.Pipeline(ops)(image)


@pytest.mark.parametrize("image", FORMS)
def test_an_image_that_no_op_was_drawn_for_is_a_contiguous_array(image):
    result = T.RandomApply([T.HorizontalFlip()], p=0)(image)
    assert result.flags.c_contiguous
    assert_same(result, IMAGE)
