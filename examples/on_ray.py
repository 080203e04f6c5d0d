"""Resize photos with Ray Data, and write them as Parquet: `on_ray.py PHOTOS OUTPUT`.

Ray uses the cluster in RAY_ADDRESS, or starts one here. Every machine must see both folders.
"""

import os
import sys

from pixelmill import dataset as ds
from pixelmill import transforms as T

photos = ds.ImageFolder(os.path.abspath(sys.argv[1]))
small = photos.map([T.Decode(), T.Resize(72), T.CenterCrop(64)])
ds.to_ray(small).write_parquet(os.path.abspath(sys.argv[2]))
print(f"wrote {len(small)} images")
