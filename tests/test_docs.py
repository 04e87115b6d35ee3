import dataclasses
import re

import nbclient
import nbformat
import pytest

from pcnets import config
from tests.helpers import ROOT


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in ("python", "own_data", "prediction", "formats"))],
)
def test_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert snippets
    for snippet in snippets:
        exec(snippet, {})


@pytest.mark.slow
def test_the_notebook_runs_and_draws(tmp_path):
    notebook = nbformat.read(ROOT / "examples/custom_model.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.data
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if "data" in output
    ]
    assert ["image/png" in each for each in shown] == [True] * 4
    assert "label='box'" in shown[-1]["text/plain"]


def test_every_setting_is_documented():
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    experiments = map(config.load_experiment, config.shipped())
    settings = {
        f"{part}.{field.name}"
        for experiment in experiments
        for part, section in vars(experiment).items()
        if dataclasses.is_dataclass(section)
        for field in dataclasses.fields(section)
    }
    assert [path for path in settings if f"`{path}`" not in manual] == []
