"""What torchvision's users pass out of habit either works or is refused with the cure."""

import numpy as np
import pytest
from support import noise

from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")
v2 = pytest.importorskip("torchvision.transforms.v2")

IMAGE = noise(8, 6, 3)


@pytest.mark.parametrize("op", [T.Resize(4), T.ToTensor(), T.Invert(), T.Normalize([9], [9])])
def test_an_image_as_a_tensor_is_refused(op):
    with pytest.raises(T.SpecError, match=r"permute\(1, 2, 0\)"):
        op(torch.zeros(3, 8, 6))


def test_every_dtype_parameter_takes_torch_dtypes():
    assert T.TypeCast(torch.int64) == T.TypeCast("int64")
    assert T.Mask("eq", 1, torch.float32) == T.Mask("eq", 1, "float32")


def test_a_torchvision_op_in_a_pipeline_is_called_foreign():
    with pytest.raises(T.ParameterError, match="another library"):
        T.Compose([v2.Resize(4)])


def test_boxes_that_state_another_format_must_be_converted():
    boxes = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(8, 6))
    with pytest.raises(T.SpecError, match="old_format='xywh'"):
        T.HorizontalFlip()(image=IMAGE, boxes=boxes)
    ops = [T.ConvertBoundingBoxFormat("xyxy", old_format="xywh"), T.HorizontalFlip()]
    assert T.Pipeline(ops)(image=IMAGE, boxes=boxes)["boxes"].tolist() == [[2, 2, 5, 6]]


def test_predictions_with_a_gradient_are_refused_by_name():
    boxes = torch.tensor(np.ones((1, 4)), requires_grad=True)
    with pytest.raises(T.SpecError, match=r"invert: cannot read 'boxes'.*detach"):
        T.Pipeline([T.Resize(4)]).trace(IMAGE).invert(boxes=boxes)
