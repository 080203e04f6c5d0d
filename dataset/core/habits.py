"""What to write in place of the arguments that torch and torchvision take."""

_SAMPLER = (
    "choose the order on the dataset, with data.shuffle(), data.sample(weights), "
    "data.subset(indices), or data.shard() for several ranks"
)
_SEEDS = "randomness comes from Loader(data, seed=n); a function gets it by map(fn, rng=True)"

DATA_LOADER = {
    "dataset": "write Loader(data), or for a torch dataset Loader(ds.Wrap(dataset))",
    "batch_size": "write Loader(data.batch(n))",
    "shuffle": "write data.shuffle() before map and batch; without it, the order is kept",
    "num_workers": "write workers=n for threads (by default, one for each core), or processes=n",
    "drop_last": "write data.batch(n, drop_remainder=True)",
    "collate_fn": "write data.batch(n, collate=function), or collate='list' or 'pad'",
    "sampler": _SAMPLER,
    "batch_sampler": f"{_SAMPLER}, and then data.batch(n)",
    "pin_memory": "end the chain with .map(T.ToDevice('cuda')), which pins memory by itself",
    "pin_memory_device": "end the chain with .map(T.ToDevice(device))",
    "prefetch_factor": "write prefetch=n, the batches that are made ahead",
    "persistent_workers": "leave it out; threads start at once, and processes last across epochs",
    "generator": _SEEDS,
    "worker_init_fn": _SEEDS,
    "multiprocessing_context": "write processes=n; they are always spawned",
    "timeout": "leave it out",
    "in_order": "leave it out; batches always come in order",
}

DATA_LOADER_ATTRIBUTES = {
    "dataset": (
        "Keep the dataset that you gave it; before batch(), len(data) counts the samples. For "
        "Accelerate's skip_first_batches, use loader = ds.to_accelerate(loader, accelerator)"
    ),
    "batch_size": "The size is that of data.batch(n); len(batch['image']) gives one batch's",
    "num_workers": "See loader.stats()['workers']",
}

BATCH = {
    "batch_size": "write batch(n)",
    "drop_last": "write drop_remainder=True",
    "collate_fn": "write collate=function",
    "shuffle": "write data.shuffle() before map and batch",
}

SOURCE = {
    "transform": "write .map([T.Decode(), ...]) after the source",
    "transforms": "write .map([T.Decode(), ...]) after the source; boxes and masks move too",
    "target_transform": "write .map(function, columns='label') after the source",
    "loader": "a source gives the file's bytes; decode them with .map(T.Decode()) or a function",
    "is_valid_file": "write .filter(lambda sample: is_valid(sample['path'])) after the source",
    "download": "download the files first, and give their folder",
}
