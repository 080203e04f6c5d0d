"""No module uses another's private names."""

import ast

from support import REPOSITORY

FOLDERS = ["app", "dataset", "serialization", "transforms"]
SOURCES = sorted(path for top in FOLDERS for path in (REPOSITORY / top).rglob("*.py"))
# Python's named tuples, `os` and `sys` document these, despite the underscore.
DOCUMENTED = {"_exit", "_fields", "_getframe", "_make", "_replace"}
# What other libraries offer no public way to do, and the one place that does it.
FOREIGN = {
    "dataset/adapters/trainer.py": {"_train_batch_size"},
    "serialization/importers/torchvision.py": {"_labels_getter"},
    "transforms/kernels/arrays.py": {"_getvalue"},
    "transforms/kernels/toolchain/backend.py": {"_context"},
    "transforms/kernels/toolchain/frontend.py": {"_final_module", "_linking_libraries"},
}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_on_self(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def members(tree):
    """Yield the names that a module's classes define, or store on `self`."""
    for cls in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for node in cls.body:
            if isinstance(node, ast.FunctionDef):
                yield node.name
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                yield from map(ast.unparse, getattr(node, "targets", None) or [node.target])
        for node in ast.walk(cls):
            if isinstance(node, ast.Attribute) and type(node.ctx) is ast.Store and is_on_self(node):
                yield node.attr


def borrowed(source):
    """Return the private names that a module imports, or uses on objects and does not define."""
    tree, imports, attributes = ast.parse(source), set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and not is_on_self(node):
            attributes.add(node.attr)
    return set(filter(is_private, imports | attributes.difference(members(tree)))) - DOCUMENTED


def test_no_module_uses_private_names_of_another():
    found = {
        path.relative_to(REPOSITORY).as_posix(): names
        for path in SOURCES
        if (names := borrowed(path.read_text(encoding="utf-8")))
    }
    assert found == FOREIGN
