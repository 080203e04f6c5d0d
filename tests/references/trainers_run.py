"""Runs on two ranks under Trainer and Accelerate. test_trainers_ranks.py starts it."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from accelerate import Accelerator

from pixelmill import dataset as ds
from pixelmill import transforms as T

# 53 samples in batches of 4 on two ranks: 7 batches an epoch, so 4 steps of 2 batches.
EPOCHS, BATCHES = 3, 7
photos, output, first_run = ds.ImageFolder(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "first"
train = photos.shuffle().map([T.Decode(), T.RandomResizedCrop(8), T.ToTensor()])
valid = photos.map([T.Decode(), T.Resize((8, 8)), T.ToTensor()])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.calls = torch.nn.Linear(192, 3), 0

    def forward(self, pixel_values, labels, index):
        self.calls += self.training
        logits = self.linear(torch.dropout(pixel_values.flatten(1), 0.2, self.training))
        loss = torch.nn.functional.cross_entropy(logits, labels)
        return {"loss": loss if self.training else index.float().mean(), "index": index}


def report(name, model, **facts):
    facts |= {"weights": model.linear.weight.tolist(), "calls": model.calls}
    (output / f"{name}-{dist.get_rank()}.json").write_text(json.dumps(facts))


def arguments_for(name, save_steps=6):
    return transformers.TrainingArguments(
        output / name,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        gradient_accumulation_steps=2,
        learning_rate=0.01,
        save_steps=save_steps,
        use_cpu=True,
        ddp_backend="gloo",
        disable_tqdm=True,
    )


def under_trainer(name, resume=None, at_save=None):
    class Stop(transformers.TrainerCallback):
        def on_save(self, *arguments, **parts):
            at_save and at_save()

    model = Model()
    trainer = transformers.Trainer(
        model,
        arguments_for(name),
        train_dataset=train,
        eval_dataset=valid,
        compute_metrics=lambda result: {"seen": result.predictions.tolist()},
        callbacks=[Stop()],
    )
    ds.feed_trainer(trainer, on_error="replace", workers=int(first_run))
    trainer.train(resume)
    metrics = trainer.evaluate()
    predicted = trainer.predict(valid.skip(6)).predictions.tolist()
    report(name, model, seen=metrics["eval_seen"], loss=metrics["eval_loss"], predicted=predicted)


def under_accelerate(name, resume=None, at_save=None):
    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), Model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    network, optimizer = accelerator.prepare(model, optimizer)
    loader = ds.to_accelerate(train, accelerator, 4, on_error="skip", workers=int(first_run))
    if resume:
        accelerator.load_state(resume)
    for epoch in range(loader.state_dict()["epoch"], EPOCHS):
        for batch in loader:
            with accelerator.accumulate(network):
                accelerator.backward(
                    network(batch["image"], batch["label"], batch["index"])["loss"]
                )
                optimizer.step()
                optimizer.zero_grad()
            if at_save and (epoch, loader.state_dict()["position"]) == (1, 4):
                accelerator.save_state(output / name)
                at_save()
    seen, paths = [], []
    for batch in ds.to_accelerate(valid, accelerator, 4, on_error="skip"):
        index, path = accelerator.gather_for_metrics((batch["index"], batch["path"]))
        seen, paths = seen + index.tolist(), paths + path
    report(name, model, seen=seen, paths=paths)


def with_to_torch(name, resume=None):
    good = photos.skip(6).map([T.Decode(), T.RandomResizedCrop(8), T.ToTensor()]).take(46)
    data, model = ds.to_torch(good.rename(image="pixel_values")), Model()
    transformers.Trainer(model, arguments_for(name, 4), train_dataset=data).train(resume)
    report(name, model)


class Detector(Model):
    def forward(self, pixel_values, labels):
        return {"loss": pixel_values.mean(), "index": torch.cat([x["index"] for x in labels])}


def collate_as_for_a_detector(samples):
    labels = [{"index": torch.tensor([sample["number"]])} for sample in samples]
    return {"pixel_values": torch.stack([sample["image"] for sample in samples]), "labels": labels}


def with_lists_of_labels():
    model, arguments = Detector(), arguments_for("detector")
    arguments.remove_unused_columns, arguments.eval_do_concat_batches = False, False
    trainer = transformers.Trainer(model, arguments, collate_as_for_a_detector)
    ds.feed_trainer(trainer)
    numbered = valid.skip(6).map(lambda sample: sample | {"number": sample["index"]})
    result = trainer.predict(numbered)
    labels = [one["index"].item() for batch in result.label_ids for one in batch]
    predicted = [n for batch in result.predictions for n in batch.tolist()]
    report("detector", model, labels=labels, predicted=predicted)


def die():
    dist.barrier()
    os.kill(os.getpid(), signal.SIGKILL)


if first_run:
    under_trainer("trainer")
    under_accelerate("accelerate")
    with_to_torch("to_torch")
    # One start of Python serves both: the first is left for good in mid-epoch, with the second.
    under_trainer("killed", at_save=lambda: under_accelerate("killed-loop", at_save=die))
else:
    under_trainer("trainer-resumed", resume=str(output / "killed" / "checkpoint-6"))
    under_accelerate("accelerate-resumed", resume=output / "killed-loop")
    with_to_torch("to_torch-resumed", resume=str(output / "to_torch" / "checkpoint-4"))
    with_lists_of_labels()
    dist.barrier()
    # gloo's threads live on, and abort the process if they free a tensor while Python shuts down.
    os._exit(0)
