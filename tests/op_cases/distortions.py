"""The ops that take after Albumentations'."""

from scenes import only, scene

from pixelmill import transforms as T

CASES = [
    T.GridDistortion(3, 0.4, normalized=False, fill=1),
    (T.GridDistortion(padding_mode="reflect"), scene()),
    T.OpticalDistortion((0.2, 0.6)),
    (T.OpticalDistortion(0.5, "bicubic", mode="fisheye"), scene()),
    T.ElasticDistortion(60, 4),
    (T.ElasticDistortion(9, 2, same_dxdy=True, noise_distribution="uniform"), scene()),
    (T.CropNonEmptyMaskIfExists((12, 16), ignore_values=[1]), scene()),
    (T.CropNonEmptyMaskIfExists(12), only(scene(), "masks")),
    (T.BBoxSafeRandomCrop(0.3), scene()),
    (T.BBoxSafeRandomCrop(0.3), scene(count=0)),
    (T.RandomSizedBBoxSafeCrop((20, 24)), scene()),
    T.CropAndPad(percent=(-0.2, 0.2)),
    (T.CropAndPad((2, -3, (-4, 4), 0), keep_size=False, padding_mode="reflect"), scene()),
    T.GridDropout(),
    (T.GridDropout(0.4, cell_size=(5, 9), fill=(1, 2, 3), fill_mask=7), scene()),
    (T.CoarseDropout(fill_mask=7), scene()),
    T.Downscale((0.2, 0.6)),
    T.Sharpen(),
    T.Sharpen(0.8, 1, method="gaussian"),
]
