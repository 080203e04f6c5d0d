"""What `mindspore.dataset.serialize` writes: a graph of stages, or the operations of one map."""

from typing import Any

from pixelmill.serialization.importers import mindspore_graph
from pixelmill.serialization.importers.assembly import assemble
from pixelmill.serialization.importers.mindspore_ops import Chain
from pixelmill.transforms.core.errors import FormatError, brief


def recognises(document: Any) -> bool:
    """Say whether a parsed file is MindSpore's."""
    if isinstance(document, list):
        return any(node is None or _has(node, "tensor_op_name") for node in document)
    return any(_has(document, key) for key in ("op_type", "tree", "tensor_op_name"))


def from_mindspore(graph_or_operations: Any) -> Any:
    """Return a dataset for a MindSpore graph (a dict), or a pipeline for a list of operations.

    Either gives MindSpore's pixels, and a dataset its columns. What cannot be carried over raises
    `FormatError`, with its name and place. No file of the dataset is read until it is used.

    Args:
        graph_or_operations: What `mindspore.dataset.serialize` returned, or a list of its
            operations.
    """
    saved = graph_or_operations
    saved = [saved] if _has(saved, "tensor_op_name") else saved
    try:
        if isinstance(saved, list | tuple):
            return assemble(Chain().pipeline(saved, "operations"))
        if _has(saved, "tree"):  # the other keys beside it record a tuning run
            return mindspore_graph.translate(saved["tree"], "tree")
        if isinstance(saved, dict):
            return mindspore_graph.translate(saved, "")
    except RecursionError:
        raise FormatError("its stages or ops are nested too deeply") from None
    raise FormatError(
        "from_mindspore takes the dict that mindspore.dataset.serialize returns, or a map's list "
        f"of operations; got {brief(saved)}. For a file, use load."
    )


def _has(node: Any, key: str) -> bool:
    return isinstance(node, dict) and key in node
