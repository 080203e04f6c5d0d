"""Trainer and Accelerate in one process. test_trainers_ranks.py has two."""

import numpy as np
import pytest
from project import enter_project, run_example

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
accelerate = pytest.importorskip("accelerate")
transformers = pytest.importorskip("transformers")

IMAGES = np.random.default_rng(0).integers(0, 256, (18, 16, 16, 3), np.uint8)
SOURCE = ds.Arrays(image=IMAGES, label=np.arange(18, dtype=np.int32))
DATA = SOURCE.map([T.RandomResizedCrop(8), T.ToTensor()])


class Model(torch.nn.Module):
    """Records what it is trained on. A sample's loss in an evaluation is its label."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def forward(self, pixel_values, labels):
        if not self.training:
            return {"loss": labels.float().mean(), "logits": labels}
        self.seen += zip(labels.tolist(), [x.numpy().tobytes() for x in pixel_values], strict=True)
        return {"loss": (self.weight * torch.dropout(pixel_values, 0.5, True).mean()).sum()}


@pytest.fixture
def make_trainer(tmp_path):
    def make(data, valid=None, collator=None, **settings):
        usual = {"num_train_epochs": 4, "per_device_train_batch_size": 4, "save_steps": 1}
        arguments = transformers.TrainingArguments(
            str(tmp_path), use_cpu=True, disable_tqdm=True, report_to=[], **usual | settings
        )
        return transformers.Trainer(Model(), arguments, collator, data, valid)

    return make


def without(*bad):
    def check(sample):
        if sample["label"] in bad:
            raise T.DataError("it is damaged")
        return sample

    return DATA.map(check)


def labels_of(batches):
    return [label for batch in batches for label in batch["label"].tolist()]


def pixels_of(batches):
    return [np.asarray(image).tobytes() for batch in batches for image in batch["image"]]


@pytest.mark.parametrize(
    ("step", "done", "settings", "options"),
    [
        (12, 44, {}, {}),
        (10, 36, {"max_steps": 17}, {"processes": 2}),
        (7, 44, {"gradient_accumulation_steps": 2, "eval_strategy": "steps", "eval_steps": 2}, {}),
        (9, 36, {"dataloader_drop_last": True}, {"workers": 0}),
    ],
)
def test_a_resumed_trainer_goes_on_exactly(make_trainer, tmp_path, step, done, settings, options):
    models = []
    for checkpoint in (None, str(tmp_path / f"checkpoint-{step}")):
        trainer = make_trainer(DATA, DATA, **settings)
        ds.feed_trainer(trainer, **options)
        trainer.train(checkpoint)
        models.append(trainer.model)
    unbroken, resumed = models
    assert resumed.seen == unbroken.seen[done:] != []
    assert resumed.weight.item() == unbroken.weight.item() != 1
    loader = ds.Loader(
        DATA.shuffle().batch(4, settings.get("dataloader_drop_last", False)), seed=42
    )
    expected = pixels_of(loader) + pixels_of(loader)
    assert [pixels for _, pixels in unbroken.seen[: len(expected)]] == expected


def test_a_trainer_resumes_with_other_batches_and_warns_of_other_steps(make_trainer, tmp_path):
    def train(checkpoint=None, **settings):
        trainer = make_trainer(DATA, **settings)
        ds.feed_trainer(trainer)
        trainer.train(checkpoint and str(tmp_path / checkpoint))
        return trainer.model.seen

    unbroken = train()
    halves = {"per_device_train_batch_size": 2, "save_strategy": "no"}
    assert train("checkpoint-7", gradient_accumulation_steps=2, **halves) == unbroken[26:]
    with pytest.warns(UserWarning, match="from epoch 1.40, but .* from epoch 0.78"):
        train("checkpoint-7", **halves)


@pytest.mark.parametrize("workers", [0, 1])
def test_to_torch_alone_follows_a_resumed_trainer(make_trainer, tmp_path, workers):
    data, seen = ds.to_torch(DATA.rename({"image": "pixel_values"})), []
    for checkpoint in (None, str(tmp_path / "checkpoint-12")):
        trainer = make_trainer(data, dataloader_num_workers=workers)
        trainer.train(checkpoint)
        seen.append(trainer.model.seen)
    assert seen[1] == seen[0][44:]
    assert len(set(seen[0])) > 60


def test_to_torch_warns_when_a_wrapper_hides_it_from_a_resumed_trainer(make_trainer, tmp_path):
    def hidden():
        data = ds.to_torch(DATA.rename({"image": "pixel_values"}))
        return make_trainer(torch.utils.data.Subset(data, range(16)))

    hidden().train()
    with pytest.warns(UserWarning, match="repeats the augmentations of epoch 0"):
        hidden().train(str(tmp_path / "checkpoint-10"))
    with pytest.warns(UserWarning, match="has no effect on a Subset"):
        ds.feed_trainer(hidden())


def test_a_trainer_skips_bad_samples_but_not_in_predict(make_trainer):
    data = without(3, 8, 9, 10, 11)  # a whole batch of the evaluation
    trainer = make_trainer(data, {"all": data}, num_train_epochs=1, per_device_eval_batch_size=4)
    ds.feed_trainer(trainer, on_error="skip")
    good = [0, 1, 2, 4, 5, 6, 7, 12, 13, 14, 15, 16, 17]
    with pytest.warns(UserWarning, match="bad samples were passed over"):
        trainer.train()
    assert sorted(label for label, _ in trainer.model.seen) == good
    assert trainer.evaluate()["eval_all_loss"] == pytest.approx(np.mean(good))
    with pytest.raises(T.DataError, match="damaged"):
        trainer.predict(data)
    assert trainer.predict(ds.to_torch(DATA)).predictions.tolist() == list(range(18))


def test_a_trainers_collator_gets_samples_of_tensors(make_trainer):
    def collate(samples):
        images = torch.stack([sample["pixel_values"] for sample in samples])
        return {"pixel_values": images, "labels": torch.tensor([-s["label"] for s in samples])}

    trainer = make_trainer(ds.Loader(DATA, seed=3), collator=collate, num_train_epochs=1)
    ds.feed_trainer(trainer)
    trainer.train()
    expected = list(ds.Loader(DATA.shuffle().batch(4), seed=42 + 3))
    labels = [-label for label in labels_of(expected)]
    assert trainer.model.seen == list(zip(labels, pixels_of(expected), strict=True))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.shuffle().batch(3), "in batches of 3, but the batch size for each rank is 4"),
        (DATA.batch(4), "never shuffled"),
        (DATA.shuffle().concat(DATA).batch(4), "after any concat"),
        (DATA.shuffle().shard(1, 2), "the share of rank 1 of 2"),
        (ds.Stream(lambda: [{"x": 1}]), "needs a dataset with a length"),
    ],
)
def test_a_trainer_refuses_data_that_does_not_fit(make_trainer, data, message):
    trainer = make_trainer(data, max_steps=2)
    ds.feed_trainer(trainer)
    with pytest.raises(T.ParameterError, match=message):
        trainer.train()


def fed_labels(trainer):
    ds.feed_trainer(trainer)
    return [batch["labels"] for batch in trainer.get_train_dataloader()]


def test_the_trainers_seed_reaches_a_loader(make_trainer):
    orders = [torch.cat(fed_labels(make_trainer(ds.Loader(DATA), seed=n))) for n in (1, 2)]
    assert orders[0].tolist() != orders[1].tolist()


@pytest.mark.parametrize("first", [DATA[:9].shuffle(), DATA[:9].sample(np.ones(9))])
def test_a_trainer_shuffles_the_whole_of_a_concat(make_trainer, first):
    order = torch.cat(fed_labels(make_trainer(first.concat(DATA[9:])))).tolist()
    second = [label for label in order if label >= 9]
    assert sorted(second) == list(range(9, 18)) != second
    assert max(order[:9]) >= 9


@pytest.mark.parametrize(
    "targets", [IMAGES[..., 0].astype(np.int64), np.eye(18, dtype=np.float32), np.eye(18).tolist()]
)
def test_labels_of_whole_images_are_stacked(make_trainer, targets):
    samples = [{"image": image, "labels": row} for image, row in zip(IMAGES, targets, strict=True)]
    expected = transformers.default_data_collator(samples[:4])["labels"]
    data = ds.Wrap(samples)
    trainer = make_trainer(data, train_sampling_strategy="sequential")
    torch.testing.assert_close(fed_labels(trainer)[0], expected)
    batch = next(iter(ds.to_accelerate(data, accelerate.Accelerator(cpu=True), 4)))
    torch.testing.assert_close(batch["labels"], expected)


def test_labels_of_objects_stay_lists(make_trainer):
    one, box = np.array([1]), np.float32([[0, 0, 4, 4]])
    boxed = ds.Wrap([{"image": IMAGES[0], "labels": one, "boxes": box}] * 4)
    assert type(fed_labels(make_trainer(boxed))[0]) is list  # though the model takes no boxes
    for data in (
        boxed.rename(boxes="bboxes"),
        ds.Wrap([{"labels": {"class_labels": one, "boxes": box}}] * 4),
        ds.Wrap([{"labels": np.arange(count)} for count in range(4)]),
        ds.Wrap([{"labels": one}] * 4).batch(4, collate="list"),
    ):
        (batch,) = ds.to_accelerate(data, accelerate.Accelerator(cpu=True), 4)
        assert type(batch["labels"]) is list


@pytest.mark.parametrize("ends_epoch", [False, True])
def test_a_pass_that_was_left_is_resumed_only_in_training(tmp_path, ends_epoch):
    def start():
        accelerator = accelerate.Accelerator(cpu=True)
        return accelerator, *(ds.to_accelerate(data, accelerator, 4) for data in (DATA, SOURCE))

    accelerator, train, valid = start()
    next(iter(train)), next(iter(valid))
    if ends_epoch:
        train.set_epoch(1)
    accelerator.save_state(tmp_path)
    accelerator, train, valid = start()
    accelerator.load_state(tmp_path)
    assert labels_of(valid) == list(range(18))
    assert (train.epoch, labels_of(train)[0]) == ((1, 0) if ends_epoch else (0, 4))


def test_to_accelerate_starts_where_a_loaders_next_pass_would():
    accelerator, plain = accelerate.Accelerator(cpu=True), ds.Loader(SOURCE.batch(4))
    next(iter(plain))
    assert labels_of(ds.to_accelerate(plain, accelerator)) == list(range(18))
    plain.load_state_dict(plain.state_dict())
    assert labels_of(ds.to_accelerate(plain, accelerator)) == list(range(4, 18))


def test_the_last_batch_of_an_epoch_is_synchronised():
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    plain = ds.Loader(DATA.batch(4), seed=5)
    loader = accelerator.prepare(ds.to_accelerate(plain, accelerator))

    def syncs(batches):
        found = []
        for _ in batches:
            with accelerator.accumulate():
                found.append(accelerator.sync_gradients)
        return found

    with pytest.warns(UserWarning, match="Accelerate does not know this loader"):
        expected = pixels_of(plain)
    assert pixels_of(loader) == expected
    assert syncs(loader) == [False, True, False, True, True]
    assert syncs(accelerator.skip_first_batches(loader, 2)) == [False, True, True]
    assert not accelerator.gradient_state.in_dataloader


def test_skipped_batches_are_not_computed():
    accelerator, computed = accelerate.Accelerator(cpu=True), []

    def note(sample):
        computed.append(int(sample["label"]))
        return sample

    loader = ds.to_accelerate(DATA.map(note), accelerator, 4)
    loader.set_epoch(2)
    whole = pixels_of(loader)
    computed.clear()
    loader.set_epoch(2)
    rest = accelerator.skip_first_batches(loader, 3)
    assert len(rest) == 2
    assert pixels_of(rest) == whole[12:]
    assert sorted(computed) == list(range(12, 18))
    assert loader.epoch == 3


@pytest.mark.parametrize(("size", "skipped"), [(4, None), (4, 2), (2, 2), (5, None), (5, 9)])
def test_load_state_goes_on_with_any_batch_size(tmp_path, size, skipped):
    accelerator = accelerate.Accelerator(cpu=True)
    loader, rest = ds.to_accelerate(DATA.shuffle(), accelerator, 4), []
    for _ in range(2):  # a loader for each validation must not spoil the checkpoint
        assert labels_of(ds.to_accelerate(DATA, accelerator, 8)) == list(range(18))
    loader.set_epoch(1)
    for number, batch in enumerate(loader):
        rest += pixels_of([batch]) * (number > 1)
        if number == 1:
            accelerator.save_state(tmp_path)
    following = pixels_of(loader)

    accelerator = accelerate.Accelerator(cpu=True)
    loader = ds.to_accelerate(DATA.shuffle(), accelerator, size)
    accelerator.load_state(tmp_path)
    assert loader.epoch == 1
    loader.set_epoch(1)
    assert pixels_of(accelerator.skip_first_batches(loader, skipped) if skipped else loader) == rest
    assert pixels_of(loader) == following


def test_batches_have_only_the_columns_that_were_asked_for():
    accelerator = accelerate.Accelerator(cpu=True)
    loader = ds.to_accelerate(
        without(1).select(["image", "label"]), accelerator, 4, on_error="skip"
    )
    first = next(iter(loader))
    assert (list(first), first["label"].tolist()) == (["image", "label"], [0, 2, 3])
    assert [error.index for error in loader.errors] == [1]


def test_gather_for_metrics_leaves_out_stand_ins_and_still_serves_other_loaders():
    accelerator, found = accelerate.Accelerator(cpu=True), []
    for batch in ds.to_accelerate(without(1), accelerator, 4, on_error="replace"):
        names = [str(label) for label in batch["label"].tolist()]
        gathered = accelerator.gather_for_metrics({"label": batch["label"], "name": names})
        found += zip(gathered["label"].tolist(), gathered["name"], strict=True)
    assert found == [(n, str(n)) for n in range(18) if n != 1]
    theirs = accelerator.prepare(torch.utils.data.DataLoader(range(5), batch_size=3))
    assert [accelerator.gather_for_metrics(one).tolist() for one in theirs] == [[0, 1, 2], [3, 4]]


def test_a_plain_loader_is_told_what_it_needs():
    loader = ds.Loader(ds.Arrays(n=np.arange(8)).batch(2))
    with pytest.raises(AttributeError, match=r"ds\.to_accelerate\(loader, accelerator\)"):
        accelerate.Accelerator(cpu=True).skip_first_batches(loader, 1)
    with pytest.raises(TypeError, match=r"ds\.feed_trainer"):
        next(iter(torch.utils.data.DataLoader(loader)))


def test_wrong_arguments_are_named():
    with pytest.raises(T.ParameterError, match=r"needs an instance of transformers\.Trainer"):
        ds.feed_trainer(DATA)
    with pytest.raises(T.ParameterError, match="give a batch_size"):
        ds.to_accelerate(DATA, accelerate.Accelerator(cpu=True))


def test_the_example(tmp_path, monkeypatch, capsys):
    enter_project(tmp_path, monkeypatch)
    run_example("with_trainer.py photos output", monkeypatch)
    assert "accuracy on 3 photos: " in capsys.readouterr().out
