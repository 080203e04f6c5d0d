"""What `to_onnx` does before it needs onnx. `references/test_onnx*.py` run its graphs."""

import sys

import pytest

from pixelmill import serialization
from pixelmill import transforms as T


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"to_onnx needs onnx.*'onnx' extra"):
        serialization.to_onnx(T.Resize(8), tmp_path / "serve.onnx")
    assert not list(tmp_path.iterdir())


def test_bad_arguments(tmp_path):
    with pytest.raises(serialization.FormatError, match=r"an op or a T\.Pipeline; got 'a\.json'"):
        serialization.to_onnx("a.json", tmp_path / "serve.onnx")
    with pytest.raises(T.ParameterError, match="channels"):
        serialization.to_onnx(T.Resize(8), tmp_path / "serve.onnx", channels=0)
