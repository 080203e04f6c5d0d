"""Writes a pipeline, alone or in front of a model, as an ONNX file."""
