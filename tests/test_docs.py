import dataclasses
import json
import re
import runpy

import nbclient
import nbformat
import pytest

from pcnets import cli, config
from tests.helpers import ROOT


@pytest.mark.parametrize(
    "page",
    [
        "docs/formats.md",
        *(
            pytest.param(page, marks=pytest.mark.slow)  # They compile the real networks.
            for page in [
                "README.md",
                *(f"docs/{name}.md" for name in ("python", "prediction", "own_data", "extending")),
            ]
        ),
    ],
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


def test_the_api_reference_follows_the_docstrings():
    generator = runpy.run_path(str(ROOT / "docs/generate_api.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"]()


@pytest.mark.slow
def test_the_extending_pages_files_train_and_are_scored(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/extending.md").read_text("utf-8")
    for content, name in re.findall(r"```(?:py|toml)\n(# (mine\.\w+).*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(content)
    assert cli.main(["--experiment=mine.toml", "--json"]) == 0
    assert cli.main(["evaluate", "--model=runs/mine", "--trust_code", "--json"]) == 0
    trained, scored = map(json.loads, capsys.readouterr().out.splitlines())
    assert trained == scored and scored["accuracy"] == 1


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )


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
