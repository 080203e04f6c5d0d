from scenes import only, scene

from pixelmill import transforms as T

CASES = [
    (T.RandomResizedCrop(24), scene()),
    (T.RandomResizedCrop(24), scene(count=0)),
    (T.Pipeline([T.Pad(3), T.RandomHorizontalFlip()], mask_fill=-1, flip_pairs=[(0, 1)]), scene()),
    (T.SanitizeBoundingBoxes(15), scene()),
    (T.Pipeline([T.RandomCrop(30), T.SanitizeBoundingBoxes(min_visibility=0.5)]), scene()),
    (T.RandomIoUCrop(), scene()),
    (T.RandomIoUCrop(sampler_options=[0.1], trials=5), scene(count=0)),
    (T.ConvertBoundingBoxFormat("cxcywh", normalized=True), scene()),
    (T.ConvertBoundingBoxFormat("xyxy", old_format="xywh"), scene()),
    (T.BoundingBoxAugment(T.RandomResizedCrop(9), 0.7), only(scene(), "boxes")),
    (T.Mosaic(32), scene()),
]
