"""The pages about ops are up to date, and their code runs."""

import re
import runpy
import sys

from support import REPOSITORY

from pixelmill import transforms as T

DOCS = REPOSITORY / "docs"


def test_the_catalogue_is_not_stale():
    page = runpy.run_path(str(DOCS / "make_ops.py"))["page"]()
    assert (DOCS / "ops.md").read_text("utf-8") == page, "run `python docs/make_ops.py`"


def test_the_page_on_own_ops_runs(monkeypatch):
    monkeypatch.setattr(T.Operation, "_registry", dict(T.Operation._registry))
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "own-ops.md").read_text("utf-8"), re.S)
    # Pickling looks a class up in its module.
    module = type(sys)("own_ops")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec("\n".join(blocks), vars(module))
    assert T.Operation._registry["myproject.ShuffleBatch"] is module.ShuffleBatch
