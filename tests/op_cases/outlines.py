from outlines import declared, outlined, turned
from scenes import scene

from pixelmill import transforms as T

CASES = [
    (declared(T.RandomResizedCrop(24), T.FitBoxes(), T.DrawMasks()), outlined()),
    (declared(T.RandomRotation(30), T.DrawMasks(), T.HorizontalFlip()), outlined(count=0)),
    (declared(T.RandomAffine(30, shear=10), T.FitBoxes(), T.DrawMasks()), turned()),
    (T.FitBoxes(), scene()),
    (T.RemapMask({50: 1, 100: 2}, default=0), scene()),
    (T.RemapMask({(50, 50, 50): 1}, default=0), {"mask": scene()["image"]}),
    (T.WithMaskFill(T.RandomRotation(30), {"mask": -1}), scene()),
]
