"""`check` and `convert`: the commands that need no data."""

import os
from pathlib import Path
from textwrap import indent

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.chains import decodes, stages
from pixelmill.dataset import storage
from pixelmill.dataset.stages.map import Map
from pixelmill.inputs import PathLike, load, open_pipeline
from pixelmill.outputs import vacant
from pixelmill.transforms.core.config import call_text
from pixelmill.transforms.core.errors import warn
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import ENCODED
from pixelmill.transforms.engine.explain import explain


def check(pipeline: T.Operation | ds.Dataset | PathLike) -> str:
    """Return each step's shape and dtype, or raise the error with its place in the file.

    Args:
        pipeline: A pipeline, op or dataset, or the path of a saved one.
    """
    loaded = pipeline if isinstance(pipeline, T.Operation | ds.Dataset) else load(pipeline)
    if isinstance(loaded, T.Operation):
        return _on_files(open_pipeline(loaded))
    lines: list[str] = []
    before: dict[str, T.Spec] = {}
    for stage in stages(loaded):
        on_images = isinstance(stage, Map) and stage.input_names in ((), ("image",))
        if on_images and isinstance(op := getattr(stage, "op", None), T.Pipeline):
            lines += ["map", indent(_steps(op, before), "    ")]
        else:
            lines.append(call_text(stage, stage.name))
        lines += [f"    {n}: {spec}" for n, spec in stage.spec.items() if spec != before.get(n)]
        before = stage.spec
    return "\n".join(lines)


def _on_files(pipeline: T.Pipeline) -> str:
    """Explain a pipeline on the images that `run` would give it, if it can take them."""
    image = ENCODED if decodes(pipeline) else T.Decode().output_spec(ENCODED)
    start = Schema({"image": image}, partial=True)
    try:
        return explain(start, pipeline.walk_steps(start))
    except T.SpecError as error:
        warn(f"this pipeline may suit other arrays, but not image files read as RGB: {error}")
        return pipeline.explain()


def _steps(pipeline: T.Pipeline, specs: dict[str, T.Spec]) -> str:
    try:
        return pipeline.explain(specs.get("image"))
    except T.SpecError:  # it needs other columns too
        return pipeline.explain(specs)


def convert(
    source: PathLike, output: PathLike, *, force: bool = False, model: PathLike | None = None
) -> None:
    """Save a pipeline as our JSON file, or as an ONNX graph if `output` ends in `.onnx`.

    Args:
        source: Our file or another library's, or the folder or name of a pretrained model.
        output: The file to write.
        force: Whether to overwrite a file that is there.
        model: An ONNX model to put after the pipeline, as in `serialization.to_onnx`.
    """
    target, path = vacant(output, force), Path(source)
    is_onnx = target.suffix.lower() == ".onnx"
    if model is not None and not is_onnx:
        raise T.ParameterError(f"with a model, the output must end in .onnx; got {output}")
    # A mistyped file name should not be looked up on a hub.
    is_file = path.is_file() or path.suffix.lower() in (".json", ".yaml", ".yml")
    is_file |= storage.is_url(os.fspath(source))  # which `load` refuses
    loaded = load(source) if is_file else serialization.from_pretrained(os.fspath(source))
    target.parent.mkdir(parents=True, exist_ok=True)
    if not is_onnx:
        serialization.save(loaded, target)
    elif isinstance(loaded, T.Operation):
        serialization.to_onnx(loaded, target, model and os.path.expanduser(model))
    else:
        raise T.ParameterError(f"{source} holds a dataset, and only a pipeline can become ONNX")
