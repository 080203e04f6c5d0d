"""Load COCO boxes, and map predictions back: `detection.py IMAGES ANNOTATIONS.json`."""

import sys

from pixelmill import dataset as ds
from pixelmill import transforms as T

coco = ds.Coco(sys.argv[1], sys.argv[2], contiguous=True, masks=False)
augment = [
    T.Decode(),
    T.RandomIoUCrop(),
    T.RandomHorizontalFlip(),
    T.Resize((320, 320)),
    T.SanitizeBoundingBoxes(min_size=2),
    T.ToTensor(),
]

for batch in ds.Loader(coco.shuffle().map(augment).batch(8)):
    # Images are stacked. Boxes and labels are lists, since their number varies.
    print(batch["image"].shape, "with", [len(boxes) for boxes in batch["boxes"]], "boxes")

# A trace remembers the way from the photo to the model's input.
trace = T.Pipeline([T.Decode(), T.Resize((320, 320)), T.ToTensor()]).trace(coco[0]["image"])
predicted = [[0, 0, 160, 320]]
print("the left half of the photo is", trace.invert(boxes=predicted)["boxes"][0].tolist())
