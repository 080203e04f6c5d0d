"""A small training run on two ranks, by hand or under Lightning. test_training.py starts it."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

import torch
import torch.distributed as dist

from pixelmill import dataset as ds
from pixelmill import transforms as T

EPOCHS, STEPS = 3, 3
framework, photos, output = sys.argv[1], sys.argv[2], Path(sys.argv[3])


def train_loader(workers):
    steps = [T.Decode(), T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ToTensor()]
    data = ds.ImageFolder(photos).shuffle().shard().map(steps).batch(2)
    return ds.Loader(data, workers, output="torch", on_error="replace")


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 3))


def loss_of(model, batch):
    return torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])


def report(name, model, **facts):
    weights = torch.cat([parameter.flatten() for parameter in model.parameters()]).tolist()
    (output / f"{name}-{dist.get_rank()}.json").write_text(
        json.dumps({"weights": weights, **facts})
    )


def die():
    dist.barrier()
    os.kill(os.getpid(), signal.SIGKILL)


def by_hand(name, workers, die_at=None, resume=False):
    model, loader = torch.nn.parallel.DistributedDataParallel(network()), train_loader(workers)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    parts, steps = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if resume:
        for key, state in torch.load(output / "checkpoint.pt").items():
            parts[key].load_state_dict(state)
    for _ in range(loader.state_dict()["epoch"], EPOCHS):
        for batch in loader:
            optimizer.zero_grad()
            loss_of(model, batch).backward()
            optimizer.step()
            steps += 1
            if steps == die_at:
                if dist.get_rank() == 0:
                    states = {key: part.state_dict() for key, part in parts.items()}
                    torch.save(states, output / "checkpoint.pt")
                die()
    counts = torch.zeros(11, dtype=torch.int64)
    for batch in ds.Loader(ds.ImageFolder(photos).shard().batch(4), output="torch"):
        counts += torch.bincount(batch["index"][~batch["padded"]], minlength=11)
    dist.all_reduce(counts)
    report(name, model, steps=steps, counts=counts.tolist())


def under_lightning(name, workers, die_at=None, resume=None):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network, self.steps = network(), 0

        def training_step(self, batch):
            if self.steps == die_at:
                die()
            self.steps += 1
            return loss_of(self.network, batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)

    saver = lightning.pytorch.callbacks.ModelCheckpoint
    savers = [
        saver(output / name, "{step}", every_n_train_steps=1, save_top_k=-1),
        saver(output / name, "{epoch}", save_top_k=-1),
    ]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=EPOCHS, callbacks=savers, **quiet
    )
    model, checkpoint = Model(), resume and output / "killed" / f"{resume}.ckpt"
    trainer.fit(model, train_loader(workers), ckpt_path=checkpoint)
    report(name, model, steps=model.steps)


run = {"torch": by_hand, "lightning": under_lightning}[framework]
if framework == "torch":
    dist.init_process_group("gloo")
if sys.argv[4] == "first":
    run("unbroken", workers=1)
    run("killed", workers=2, die_at=STEPS + 1)
else:
    for checkpoint in sys.argv[4:]:
        run(checkpoint, workers=0, resume=checkpoint)
    dist.destroy_process_group()
    assert "pixelmill" not in [thread.name for thread in threading.enumerate()]
    # gloo's threads live on, and abort the process if they free a tensor while Python shuts down.
    os._exit(0)
