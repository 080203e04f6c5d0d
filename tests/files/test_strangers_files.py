"""Whatever a file holds, loading gives a result or a `FormatError`."""

import copy
import json
import random
import subprocess
import sys

import pytest
from mindspore_data import images, mapped, native, python, stage
from support import SHARED

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.serialization import FormatError, Limits

FLIPS = serialization.dumps(T.Pipeline([T.HorizontalFlip()] * 3))
YAML = """\
__version__: 2.0.8
transform:
  __class_fullname__: Compose
  p: 1.0
  transforms:
  - &flip {__class_fullname__: HorizontalFlip, p: 0.25}
  - *flip
"""


def laughs(entry):
    lines = [f"a{n + 1}: &a{n + 1} {entry.replace('@', f'*a{n}')}" for n in range(30)]
    return "\n".join(["transform: &a0 {k: 1}", *lines])


@pytest.mark.parametrize(
    ("key", "enough"), [("max_bytes", len(FLIPS)), ("max_depth", 5), ("max_ops", 4)]
)
def test_each_limit_is_exact_and_settable(key, enough, tmp_path):
    path = tmp_path / "flips.json"
    path.write_bytes(FLIPS.encode())
    assert len(serialization.load(path, limits=Limits(**{key: enough})).ops) == 3
    with pytest.raises(FormatError, match=rf"flips.json: it has more than {enough - 1} .*{key}="):
        serialization.load(path, limits=Limits(**{key: enough - 1}))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[" * 100_000, "max_depth"),
        (json.dumps([native("Invert")] * 10_001), "max_ops"),
        (FLIPS.replace('"version": 1', '"version": 2, "version": 1'), "duplicate key 'version'"),
        ("9" * 10_000, "not valid JSON"),
        ('{\ntransform: {"p": 1}}', "not valid JSON"),
        (FLIPS[1:], "not valid JSON"),
        (YAML + "  p: 0.5\n", "duplicate key 'p' near line 3"),
        (YAML + "  - [", "not valid YAML"),
        ("transform: !!python/object/apply:builtins.len [[]]", "not valid YAML"),
        ("transform: 2020-13-45", "not valid YAML"),
        ("transform: &a [*a]", "max_depth"),
        ("transform: " + "1:" * 5000 + "1", "characters"),
        (laughs("[@, @, @]"), "aliases written out"),
        (laughs("{<<: [@, @, @]}"), "aliases written out"),
        (None, "use load"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals(text, words):
    with pytest.raises(FormatError, match=words):
        serialization.loads(text)


def test_other_libraries_files_are_recognised():
    as_windows_saves = YAML.replace("\n", "\r\n").encode("utf-8-sig")
    assert serialization.loads(as_windows_saves).ops[-2:] == (T.RandomHorizontalFlip(0.25),) * 2
    vit = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 6}}
    assert serialization.loads(json.dumps(vit)).infer(T.Spec(None, "encoded")).shape == (3, 8, 6)


def test_importing_leaves_heavy_libraries_alone():
    code = "import sys, pixelmill.serialization; print({'yaml', 'numba', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


ODD = [None, True, 0, -1, 3, 0.5, 1e308, 10**30, float("nan"), "", "x", "\ud800", [], [[]], [0], {}]


def originals():
    colour = T.RandomChoice([T.ColorJitter(0.3), T.RandomApply([T.Invert()]), T.Pad(2, (1, 2, 3))])
    ours = T.Pipeline([T.Decode(), T.RandomResizedCrop(32), colour, T.Normalize([9], [9])])
    data = ds.ImageFolder("a").concat(ds.ImageFolder("b").subset([1])).sample([1, 2])
    theirs = [
        python("Compose", transforms=[python("Decode", to_pil=True), python("FiveCrop", size=4)]),
        native("Pad", padding=[1, 2, 3, 4], fill_value=[1, 2, 3], padding_mode=0),
        native("Fill", data=[3], shape=[], type="int64"),
    ]
    graph = stage("Batch", mapped(images(), theirs[1:]), batch_size=2, drop_remainder=True)
    texts = [serialization.dumps(obj) for obj in (ours, data.shard(0, 2).map(ours).batch(2))]
    corpus = [json.loads(path.read_text()) for path in sorted(SHARED.glob("mindspore/pipelines/*"))]
    return [*map(json.loads, texts)] * 4 + [theirs, graph, *corpus]


def slots(value):
    """Yield every list or object in a document, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def mutated(document, rng):
    document = copy.deepcopy(document)
    places = list(slots(document))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    kind = rng.randrange(8)
    if kind == 0:
        del holder[key]
    elif kind > 1:
        holder[key] = copy.deepcopy(other[other_key] if kind < 4 else rng.choice(ODD))
    text = bytearray(json.dumps(document).encode())
    if kind == 1:
        text[rng.randrange(len(text))] = rng.randrange(256)
    return bytes(text)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mutated_files_load_or_are_refused():
    rng, documents, loaded, rounds = random.Random(0), originals(), 0, 1000
    for _ in range(rounds):
        text = mutated(rng.choice(documents), rng)
        try:
            serialization.loads(text)
            loaded += 1
        except FormatError:
            continue
        except Exception as error:
            error.add_note(repr(text))
            raise
    assert 0 < loaded < rounds
