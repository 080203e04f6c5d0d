import re

from support import REPOSITORY


def test_the_manual_page_runs():
    page = (REPOSITORY / "docs/annotations.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
