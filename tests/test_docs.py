import re

import pytest

from pcnets import config
from tests.helpers import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert snippets
    for snippet in snippets:
        exec(snippet, {})


def test_every_setting_is_documented():
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    settings = {
        path for name in config.shipped() for path in config.load_experiment(name).settings()
    }
    assert [path for path in settings if "." in path and f"`{path}`" not in manual] == []
