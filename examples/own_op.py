"""Write an op that moves boxes, fuses and saves like the others: `own_op.py`."""

import numpy as np

from pixelmill import serialization
from pixelmill import transforms as T


@T.register("myproject.RandomSquare")
class RandomSquare(T.GeometricOp):
    """Keep a square as large as fits, at a random place."""

    def moves(self, height, width, rng):
        side = min(height, width)
        top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
        return [T.Window(top, left, side, side)]


image = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
T.check_op(RandomSquare(), image)

text = serialization.dumps(T.Pipeline([T.Decode(), RandomSquare(), T.Resize(30)]))
pipeline = serialization.loads(text)
print(pipeline.explain())
print("the box is now", pipeline(image=image, boxes=[[0, 10, 80, 50]])["boxes"][0].tolist())
