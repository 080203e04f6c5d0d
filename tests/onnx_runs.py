"""Exporting a pipeline, and running the file in onnxruntime."""

import numpy as np
import pytest

from pixelmill import serialization

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def exported(pipeline, folder, model=None, **options):
    path = folder / "serve.onnx"
    serialization.to_onnx(pipeline, path, model, **options)
    onnx.checker.check_model(path, full_check=True)
    return path


def session(path, *, optimize=True, input="image"):
    """Return a function from a file's inputs to its outputs by name."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    loaded = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in loaded.get_outputs()]
    return lambda x, **more: dict(zip(names, loaded.run(None, {input: x, **more}), strict=True))


def assert_same_bits(results, expected, context=""):
    assert results.keys() == expected.keys(), context
    for name, array in expected.items():
        if (results[name].shape, results[name].tobytes()) != (array.shape, array.tobytes()):
            np.testing.assert_array_equal(results[name], array, f"{name} of {context}")
            pytest.fail(f"{name} of {context} has other bits")
        assert results[name].dtype == array.dtype, context
