"""Train on small images first, and on larger ones later: `progressive.py PHOTOS`."""

import sys

from pixelmill import dataset as ds
from pixelmill import transforms as T

# Each op runs from its epoch on. A loader that is resumed knows its epoch, and so its size.
crop = T.Schedule(
    {
        0: T.RandomResizedCrop(128),
        2: T.RandomResizedCrop(192),
        4: [T.RandomResizedCrop(224), T.RandAugment()],
    }
)
ops = [T.Decode(), crop, T.RandomHorizontalFlip(), T.ToTensor()]
loader = ds.Loader(ds.ImageFolder(sys.argv[1]).shuffle().map(ops).batch(8, drop_remainder=True))

for epoch in range(5):
    shapes = {batch["image"].shape for batch in loader}
    print(f"epoch {epoch}:", *shapes)
