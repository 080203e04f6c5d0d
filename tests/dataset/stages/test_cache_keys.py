"""A cache on disk hits when nothing has changed, and never serves what another function made."""

import subprocess
import sys

import numpy as np
import pytest
from support import encode, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T

COUNT = 16
PROGRAM = """
import argparse, dataclasses, functools, sys, types
import numpy as np
from pixelmill import dataset as ds, transforms as T
LAST = {last}
{code}
calls = []
def note(n):
    calls.append(n)
    return n
data = ds.Arrays(n=np.arange({count})).map(note, "n").map(f, "n").cache(directory="kept")
print(int(list(data)[-1]["n"]), len(calls))
"""
# Each changes only the last sample, so recomputing a few would hardly ever notice.
CUT = "(n == LAST)"
CODES = {
    "dict": f"S = {{'k': @}}\ndef f(n): return S['k'] * {CUT}",
    "dict that counts": f"S = {{'k': @, 'n': 0}}\ndef f(n):\n S['n'] += 1\n return S['k'] * {CUT}",
    "set": f"S = {{'a', 'b', (@,)}}\ndef f(n): return (4 + 5 * ((9,) in S)) * {CUT}",
    "list": f"S = [[@]]\ndef f(n): return sum(s[0] for s in S) * {CUT}",
    "arguments": "import time\nA = argparse.Namespace(k=@, started=time.time())\n"
    f"def f(n): return A.k * {CUT}",
    "class": f"class C: k = @\ndef f(n): return C.k * {CUT}",
    "slots": "@dataclasses.dataclass(slots=True)\nclass C: k: int\nc = C(@)\n"
    f"def f(n): return c.k * {CUT}",
    "method": "class B:\n @property\n def k(s): return @\n"
    f"class F(B):\n def __call__(s, n): return s.k * {CUT}\nf = F()",
    "decorated": f"@functools.cache\ndef k(): return @\ndef f(n): return k() * {CUT}",
    "module": f"import helper\ndef f(n): return helper.k() * {CUT}",
    "imported name": f"from helper import k\ndef f(n): return k() * {CUT}",
    "late import": f"def f(n):\n import helper\n return helper.k() * {CUT}",
    "own op": "@T.register('my.Op')\nclass Op(T.Operation):\n"
    f" def apply(s, n, rng): return @ * {CUT}\nf = Op()",
    "built op": f"op = T.Multiply(@).build()\ndef f(n): return op(np.array([1]))[0] * {CUT}",
}


@pytest.mark.parametrize("code", CODES.values(), ids=CODES)
@pytest.mark.slow
def test_a_change_misses_and_the_same_run_hits(code, tmp_path):
    def run(value):
        (tmp_path / "helper.py").write_text(f"def inner(): return {value}\ndef k(): return inner()")
        lines = [
            line if line.strip().startswith("@") else line.replace("@", str(value))
            for line in code.split("\n")
        ]
        program = PROGRAM.format(code="\n".join(lines), count=COUNT, last=COUNT - 1)
        output = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=tmp_path)
        return tuple(map(int, output.split()))

    assert [run(4), run(9), run(9)] == [(4, COUNT), (9, COUNT), (9, 2)]


def values(data):
    return [int(sample["n"]) for sample in data]


def test_a_change_that_no_code_shows_is_found_by_recomputing(tmp_path):
    setting = tmp_path / "factor"

    def data():
        numbers = ds.Arrays(n=np.arange(1, 9))
        scaled = numbers.map(lambda n: n * int(setting.read_text()), "n")
        return scaled.cache(directory=tmp_path / "kept")

    setting.write_text("2")
    assert values(data()) == list(range(2, 18, 2))
    setting.write_text("3")
    with pytest.warns(UserWarning, match="not what the chain gives now"):
        assert values(data()) == list(range(3, 27, 3))
    setting.write_text("2")
    assert values(data()) == list(range(2, 18, 2))
    assert len([path for path in (tmp_path / "kept").iterdir() if path.is_dir()]) == 2


def test_a_key_starts_anew(tmp_path):
    class Counting:
        calls = 0

        def __call__(self, n):
            self.calls += 1
            return n

    function = Counting()

    def calls(key):
        before, data = function.calls, ds.Arrays(n=np.arange(8)).map(function, "n")
        assert values(data.cache(directory=tmp_path, key=key)) == list(range(8))
        return function.calls - before

    assert [calls("a"), calls("a"), calls("b"), calls(2), calls("a")] == [8, 1, 8, 8, 1]


def test_a_random_function_is_named(tmp_path):
    def data():
        noisy = ds.Arrays(n=np.arange(4)).map(lambda n: np.random.randint(2**60), "n")
        return noisy.cache(directory=tmp_path)

    first = values(data())
    with pytest.warns(UserWarning, match="differently each time"):
        assert values(data()) == first


@pytest.mark.parametrize("max_bytes", [0, 500_000, None])
def test_a_draft_does_not_reach_past_a_cache(max_bytes):
    files = [encode(picture(256, 256, seed=n)) for n in range(6)]
    data = ds.Arrays(image=files).map(T.Decode(draft=True)).cache(max_bytes).map(T.Resize(16))
    expected = [T.Resize(16)(T.Decode()(file)) for file in files]
    for _ in range(2):
        found = np.concatenate([batch["image"] for batch in ds.Loader(data.batch(2), 0)])
        np.testing.assert_array_equal(found, expected)
