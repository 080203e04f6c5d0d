"""Ops that users write."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T


@T.register("tests.TopHalf")
class TopHalf(T.GeometricOp):
    def moves(self, height, width, rng):
        return [T.Window(0, 0, height // 2, width)]


@T.register("tests.Halve")
@dataclass(frozen=True)
class Halve(T.ValueOp):
    times: int = 1

    def apply(self, image, rng):
        return image // 2**self.times


@T.register("tests.Speckle")
class Speckle(T.Operation):
    rows: tuple[int, ...] = (0,)

    def apply(self, image, rng):
        image[list(self.rows)] = rng.integers(256)
        return image


@pytest.mark.parametrize("op", [TopHalf(), Halve(2), Speckle([1, 2])])
def test_own_ops_keep_the_contract(op):
    T.check_op(op, noise(8, 6, 3))
    assert serialization.loads(serialization.dumps(T.Pipeline([op]))).ops == (op,)


def test_own_ops_infer_and_fuse():
    image, pipeline = noise(8, 6, 3), T.Pipeline([TopHalf(), Halve(), T.HWC2CHW()])
    assert_same(pipeline(image), (image[:4] // 2).transpose(2, 0, 1))
    assert pipeline.infer(T.Spec((8, 6, 3), "uint8")) == T.Spec((3, 4, 6), "uint8", "CHW")
    assert "fused: steps 0 to 2" in pipeline.explain()


def test_an_op_is_random_if_it_uses_its_rng():
    data = ds.Arrays(image=noise(2, 8, 6, 3))
    assert data.map([TopHalf(), Halve()])[0]["image"].shape == (4, 6, 3)
    with pytest.raises(T.ParameterError, match="at_epoch"):
        data.map(Speckle())[0]


def test_a_subclass_is_not_saved_as_its_parent():
    class Mine(T.Resize):
        pass

    with pytest.raises(serialization.FormatError, match="not registered"):
        serialization.dumps(Mine(3))


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(T.ParameterError, match="taken"):
        T.register("Resize")(type("Resize", (T.Operation,), {}))


@T.register("tests.OwnGenerator")
class OwnGenerator(T.Operation):
    def apply(self, image, rng):
        return image + random.random()


@T.register("tests.Liar")
class Liar(T.Operation):
    def apply(self, image, rng):
        return image[1:]

    def output_spec(self, spec):
        return spec


@T.register("tests.Centre")
class Centre(T.ValueOp):
    def apply(self, image, rng):
        return image - np.mean(image)


@pytest.mark.parametrize(
    ("op", "check"), [(OwnGenerator(), "seed"), (Liar(), "spec"), (Centre(), "fusion")]
)
def test_check_op_finds_faults(op, check):
    with pytest.raises(AssertionError, match=f"fails the '{check}' check"):
        T.check_op(op, noise(8, 6, 3))
