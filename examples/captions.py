"""Hash captions, and scale embeddings to length 1: `captions.py SHARDS.tar`."""

import sys

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T

PROJECTION = np.random.default_rng(0).normal(size=(8 * 8 * 3, 16)).astype(np.float32)


def embed(image: np.ndarray) -> np.ndarray:
    """Stand in for a model."""
    return image.reshape(-1) @ PROJECTION


data = (
    ds.Tar(sys.argv[1])
    .map(str.split, "text", "words")
    .map(T.ExtractFeatures(), "words", ["tokens", "weights"])
    .map([T.Decode(), T.Resize((8, 8)), T.ToTensor()])
    .map(embed, "image", "embedding")
    .map(T.L2Normalize(), "embedding")
)

for sample in ds.Loader(data.take(3)):
    length = np.linalg.norm(sample["embedding"])
    print(f"{sample['text']!r}: {len(sample['tokens'])} tokens, embedding of length {length:.3f}")
