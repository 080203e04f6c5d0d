"""Prepare requests with a saved pipeline, without torch: `serving.py serve.json IMAGE...`."""

import sys
from pathlib import Path

from pixelmill import serialization
from pixelmill import transforms as T

# Load it once. Threads can share it.
prepare = serialization.load(sys.argv[1])


def handle(body: bytes) -> str:
    """Answer one request, whose body is an image file."""
    try:
        pixels = prepare(body)
    except T.DataError as error:
        return f"400 {error}"
    return f"200 the model gets {pixels.dtype} {pixels[None].shape}"


for name in sys.argv[2:]:
    print(name, handle(Path(name).read_bytes()))
