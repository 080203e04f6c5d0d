"""Train a classifier with torch, and save how to serve it: `classification.py PHOTOS`."""

import sys

import torch
from torch import nn

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

finish = [T.Normalize(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]), T.HWC2CHW()]
augment = T.Pipeline([T.Decode(), T.RandomResizedCrop(224), T.RandomHorizontalFlip(), *finish])
serve = T.Pipeline([T.Decode(), T.Resize(256), T.CenterCrop(224), *finish])

photos = ds.ImageFolder(sys.argv[1])
train, held_out = photos.split([0.75, 0.25], stratify="label")
training = ds.Loader(train.shuffle().map(augment).batch(64), output="torch")
validation = ds.Loader(held_out.map(serve).batch(64), output="torch")

model = nn.Sequential(
    nn.Conv2d(3, 32, 8, stride=8),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, len(photos.classes)),
)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

for epoch in range(3):
    for batch in training:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
        optimizer.step()
    with torch.no_grad():
        right = sum(int((model(b["image"]).argmax(1) == b["label"]).sum()) for b in validation)
    print(f"epoch {epoch}: {right} of {len(held_out)} right")

torch.save(model.state_dict(), "model.pt")
serialization.save(serve, "serve.json")
