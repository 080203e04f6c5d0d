"""The Python blocks of the README and the manual run, in order, each page in a folder of its own.

A block is left out if the line before it is `<!-- not run: the reason -->`.
"""

import re
import shlex
import sys

import pytest
from project import enter_project
from support import REPOSITORY

from pixelmill import dataset, serialization, transforms
from pixelmill.cli import main

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *REPOSITORY.glob("docs/*.md")]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```(python|console)\n((?s:.*?))^```", re.MULTILINE)
REFERENCES = re.compile(
    r"^ *(?:import|from) "
    r"(torch|torchvision|timm|transformers|albumentations|cv2|lightning|onnxruntime)\b",
    re.MULTILINE,
)
# These need an extra, though the page may not import it.
EXTRAS = {"torch": r'To(Torch|Device)\(|to_torch\(|output="torch"', "cv2": r'"opencv"|from_albu'}
EXTRAS["pycocotools"] = r'"coco\.json"\)'  # opened with its dense masks


def blocks(page):
    """Yield each block's language, and its text after enough lines to keep their numbers."""
    text = page.read_text("utf-8")
    for found in BLOCK.finditer(text):
        if not found[1]:
            yield found[2], "\n" * text.count("\n", 0, found.start(3)) + found[3]


def needs(page):
    code = "".join(text for language, text in blocks(page) if language == "python")
    return REFERENCES.findall(code) + [name for name in EXTRAS if re.search(EXTRAS[name], code)]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.heavy] * bool(needs(page)))
        for page in sorted(PAGES)
        if any(blocks(page))
    ],
)
def test_page_runs(page, tmp_path, monkeypatch):
    for library in needs(page):
        pytest.importorskip(library)
    enter_project(tmp_path, monkeypatch)
    monkeypatch.setitem(sys.modules, "ray.data", None)  # no page may start a cluster
    module = type(sys)("page")  # pickling looks a class up in its module
    monkeypatch.setitem(sys.modules, "page", module)
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, str(page), "exec"), vars(module))
        else:
            for line in re.findall(r"^\$ pixelmill (.*)", text, re.MULTILINE):
                assert main(shlex.split(line, comments=True)) == 0, line


def test_the_api_page_has_every_public_name():
    text = "".join((REPOSITORY / "docs" / name).read_text("utf-8") for name in ("api.md", "ops.md"))
    members = vars(dataset) | vars(serialization) | vars(transforms)
    names = {name for name, value in members.items() if callable(value) and name[0] != "_"}
    assert names - set(re.findall(r"\w+", text)) == set()
