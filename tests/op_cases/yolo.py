from scenes import scene

from pixelmill import transforms as T

CASES = [
    T.RandomHsvGain(0.3),
    T.RandomWarp((20, 28)),
    T.ResizeToFit(30),
    (T.RandomWarp(48, degrees=30, scale=(0.8, 2), shear=5, perspective=0.004), scene()),
    (T.SanitizeBoundingBoxes(max_aspect_ratio=1.3), scene()),
    (T.Blend(), scene()),
    (T.CopyPaste(0.5, max_overlap=0.3), scene()),
]
