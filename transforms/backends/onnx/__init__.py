"""Turns a program for an image of unknown size into a graph of standard ONNX operators."""
