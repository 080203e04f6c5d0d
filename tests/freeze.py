"""Adds what is missing to tests/frozen/v1. See "Compatibility" in CONTRIBUTING.md."""

import argparse
import contextlib
import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

from frozen import API, FOLDER, cases, cases_0_2, inputs, read_api, read_entries, results
from frozen.api import api_lines

from pixelmill import serialization


def freeze(kind, wanted, run, overwrite):
    old = read_entries(kind)
    entries = {} if overwrite else dict(old)
    for name, (made, settings) in wanted.items():
        if name in entries:
            continue
        if settings.get("needs") and not find_spec(settings["needs"]):
            print(f"{name}: left as it is, since it needs {settings['needs']}")
            entries |= {name: old[name]} if name in old else {}
            continue
        entry = {"name": name, "file": json.loads(serialization.dumps(made)), **settings}
        entries[name] = entry | run(entry)
        if entries[name] != old.get(name):
            print(f"{name}: {'changed' if name in old else 'added'}")
    write(FOLDER / f"{kind}.jsonl", map(json.dumps, entries.values()))


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overwrite", action="store_true", help="discard what was promised")
    overwrite = parser.parse_args().overwrite
    freeze("ops", cases.OPS, results.op_results, overwrite)
    with tempfile.TemporaryDirectory() as root, contextlib.chdir(root):
        inputs.write_files(Path(root))
        needs = {name: {"needs": module} for name, module in cases_0_2.NEEDS.items()}
        datasets = {name: (data, needs.get(name, {})) for name, data in cases.DATASETS.items()}
        freeze("datasets", datasets, results.dataset_results, overwrite)
    write(API, sorted(api_lines() | (set() if overwrite else read_api())))


if __name__ == "__main__":
    main()
