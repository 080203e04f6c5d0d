"""Make several views of each photo for self-supervised learning: `views.py PHOTOS`."""

import sys

from pixelmill import dataset as ds
from pixelmill import transforms as T


def view(size: int, scale: tuple[float, float]) -> T.Pipeline:
    """Return the ops of one view."""
    return T.Pipeline(
        [
            T.RandomResizedCrop(size, scale=scale),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            T.RandomGrayscale(p=0.2),
        ]
    )


large, small = view(224, (0.4, 1.0)), view(96, (0.05, 0.4))
# Each view has its own draws, and the ops after `Views` act on them all.
views = [T.Decode(), T.Views({"first": large, "second": large, "local": small}), T.ToTensor()]

for batch in ds.Loader(ds.ImageFolder(sys.argv[1]).shuffle().map(views).batch(8)):
    print({name: batch[name].shape for name in ("first", "second", "local")})
