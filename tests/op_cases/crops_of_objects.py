from scenes import scene

from pixelmill import transforms as T

CASES = [
    (T.CropToBox((32, 24), 0.25), scene(count=1)),
    (T.CropToBox(16, keep_aspect=False, scale=(0.8, 1.5), shift=0.1, fill=7), scene(count=1)),
    (T.CropToBox(8, 0.5, degrees=40), scene(count=1)),
    (T.CropToBox(24, degrees=40, antialias=False), scene(count=1)),
]
