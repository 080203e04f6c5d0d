"""Each CPU level gets code of its own, and all give the same results."""

import importlib
import os
import pickle
import subprocess
import sys

import pytest
from support import REPOSITORY
from workshop import Workshop

from pixelmill.transforms.kernels.toolchain import levels, sources

on_x86 = pytest.mark.skipif("x86-64" not in levels.platform_levels(), reason="needs x86-64")

BRANCH = """
@intrinsic
def _sign_bits(_, number):
    def emit(context, builder, signature, args):
        lanes = ir.VectorType(ir.IntType(8), 32)
        kind = ir.FunctionType(ir.IntType(32), [lanes])
        native = ir.Function(builder.module, kind, "llvm.x86.avx2.pmovmskb")
        before = builder.block
        with builder.if_then(has_avx2(builder)):
            vector = builder.insert_element(lanes(None), args[0], ir.IntType(32)(3))
            found, inside = builder.call(native, [vector]), builder.block
        result = builder.phi(found.type)
        result.add_incoming(found, inside)
        result.add_incoming(found.type(-1), before)
        return result
    return types.int32(types.int8), emit

@kernel(INT)
def sign_bits(number):
    return _sign_bits(np.int8(number))

@kernel(FLOAT, FLOAT, FLOAT)
def multiply_and_add(a, b, c):
    return a * b + c
"""
CASES = """
import pickle, sys
from random_cases.outcome import outcome
from random_cases.writing import write_case
from pixelmill.transforms import kernels

kinds = {"call": 400, "run_batch": 100, "loader": 150}
cases = [write_case(kind, 0, number) for kind, count in kinds.items() for number in range(count)]
with open("results", "wb") as file:
    pickle.dump((kernels.color.__file__, {case: outcome(case) for case in cases}), file)
"""


def build(*arguments):
    subprocess.run([sys.executable, "-P", sources.TOOLCHAIN / "build.py", *arguments], check=True)


@on_x86
@pytest.mark.parametrize(
    ("features", "level"),
    [
        ({"X86_V3": True, "X86_V4": True}, "x86-64-v4"),
        ({"X86_V3": True, "X86_V4": False, "AVX512_SKX": True}, "x86-64-v3"),
        ({"AVX2": True, "FMA3": True, "F16C": True, "AVX512_SKX": True}, "x86-64-v4"),
        ({"X86_V3": False, "AVX2": True, "FMA3": True, "F16C": True}, "x86-64"),
        ({"AVX2": True, "FMA3": True, "F16C": True}, "x86-64-v3"),
        ({"AVX2": True, "FMA3": False, "F16C": True}, "x86-64"),
    ],
)
def test_the_level_follows_the_cpu(features, level, monkeypatch):
    core = importlib.import_module("numpy._core._multiarray_umath")
    monkeypatch.setattr(core, "__cpu_features__", features)
    monkeypatch.delenv("PIXELMILL_CPU_LEVEL", raising=False)
    assert levels.chosen_level() == level
    monkeypatch.setenv("PIXELMILL_CPU_LEVEL", "aarch64")
    with pytest.raises(ImportError, match="PIXELMILL_CPU_LEVEL is 'aarch64'; this CPU runs x86-64"):
        levels.chosen_level()


@pytest.mark.slow
def test_an_instruction_of_one_level_stays_out_of_the_others(tmp_path):
    workshop = Workshop(tmp_path)
    workshop.write("toy.py", BRANCH)
    workshop.build(*(f"--level={level}" for family in levels.LEVELS.values() for level in family))
    # A fused multiply and add would give 2 ** -60.
    arguments = (1 + 2**-30, 1 + 2**-30, -1 - 2**-29)
    code = f"print(kernels.toy.sign_bits(-1), kernels.toy.multiply_and_add{arguments})"
    for level in levels.usable_levels():
        expected = "8 0.0\n" if level.startswith("x86-64-v") else "-1 0.0\n"
        assert workshop.run(code, PIXELMILL_CPU_LEVEL=level) == (expected, "")


@pytest.mark.heavy
@pytest.mark.skipif(len(levels.usable_levels()) < 2, reason="this CPU runs one level")
def test_every_level_gives_the_same_results(tmp_path):
    build("--level", "all")
    results = []
    for level in levels.usable_levels():
        env = os.environ | {"PIXELMILL_CPU_LEVEL": level, "PYTHONPATH": str(REPOSITORY / "tests")}
        subprocess.run([sys.executable, "-c", CASES], cwd=tmp_path, env=env, check=True)
        library, outcomes = pickle.loads((tmp_path / "results").read_bytes())
        assert library.endswith(f".{level}.so")
        results.append(outcomes)
    for other in results[1:]:
        assert [case for case, facts in results[0].items() if other[case] != facts] == []


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF headers")
def test_the_kernels_compile_and_link_for_aarch64(tmp_path):
    build("--level", "aarch64", "--into", tmp_path)
    for unit in sources.units():
        header = (tmp_path / f"{unit}.aarch64.so").read_bytes()[:20]
        assert (header[:4], header[16], header[18]) == (b"\x7fELF", 3, 183)  # shared, for AArch64
