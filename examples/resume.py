"""Stop in the middle of an epoch, and go on from there: `resume.py PHOTOS`."""

import json
import sys
from pathlib import Path

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T

data = ds.ImageFolder(sys.argv[1]).shuffle().map([T.Decode(), T.RandomResizedCrop(224)]).batch(2)

with ds.Loader(data) as loader:
    batches = iter(loader)
    next(batches)
    Path("loader.json").write_text(json.dumps(loader.state_dict()))  # save it with the model
    unbroken = next(batches)

# As after a restart, here with another number of workers.
with ds.Loader(data, workers=1) as loader:
    loader.load_state_dict(json.loads(Path("loader.json").read_text()))
    resumed = next(iter(loader))

print("the same pixels:", np.array_equal(resumed["image"], unbroken["image"]))
