"""Train a small ResNet with Hugging Face's Trainer: `with_trainer.py PHOTOS OUTPUT`.

Stop it at any time and run it again. It goes on from the last checkpoint in `OUTPUT`.
"""

import sys
from pathlib import Path

from transformers import ResNetConfig, ResNetForImageClassification, Trainer, TrainingArguments

from pixelmill import dataset as ds
from pixelmill import transforms as T

photos, output = ds.ImageFolder(sys.argv[1]), sys.argv[2]
train, valid = photos.split([0.75, 0.25])
train = train.map([T.Decode(), T.RandomResizedCrop(64), T.RandomHorizontalFlip(), T.ToTensor()])
valid = valid.map([T.Decode(), T.Resize(72), T.CenterCrop(64), T.ToTensor()])

config = ResNetConfig(hidden_sizes=[32, 64], depths=[1, 1], num_labels=len(photos.classes))
trainer = Trainer(
    ResNetForImageClassification(config),
    TrainingArguments(output, num_train_epochs=3, save_steps=20, save_total_limit=2),
    train_dataset=train,
    eval_dataset=valid,
    compute_metrics=lambda p: {"accuracy": (p.predictions.argmax(1) == p.label_ids).mean()},
)
ds.feed_trainer(trainer, on_error="skip")
trainer.train(resume_from_checkpoint=any(Path(output).glob("checkpoint-*")))
print(f"accuracy on {len(valid)} photos: {trainer.evaluate()['eval_accuracy']:.2f}")
