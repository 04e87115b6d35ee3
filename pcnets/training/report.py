"""`report.html`: a finished run on one page that needs no other file."""

import base64
import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pcnets import plot
from pcnets.inference import Predictor
from pcnets.tasks import Assessment, format_metric

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } table { border-collapse: collapse } pre { overflow: auto }
th, td { padding: .15em 1em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left }
"""
_SEGMENTATION_MISTAKES = 4


def report(predictor: Predictor, history: Sequence[Mapping[str, float]], test: Assessment) -> bytes:
    """Returns the page, with its pictures inside it."""
    experiment, classes = predictor.experiment, predictor.classes
    overall = [(name, _cell(name, x)) for name, x in test.metrics.items() if "/" not in name]
    columns = ([_cell(name, x) for x in column.tolist()] for name, column in test.table.items())
    by_row = zip(test.rows, *columns, strict=True)
    settings = experiment.without_paths().to_toml()
    sections = {
        "Test split": _table(["metric", "value"], overall),
        "Training": _image(plot.curves(history), "The loss and other metrics of each epoch"),
    }
    if test.confusion is not None:
        picture = plot.confusion(test.confusion, classes)
        sections["Confusion"] = _image(picture, "True and predicted classes")
        sections["By class"] = _table(["class", *test.table], by_row)
    if test.estimates is not None:
        picture = plot.estimates(*test.estimates, classes)
        sections["Estimates"] = _image(picture, "True and estimated targets")
        sections["By target"] = _table(["target", *test.table], by_row)
    if test.by_file:
        names = [name for name in test.metrics if name != "count"]
        rows = (
            [file, *(_cell(name, metrics.get(name, np.nan)) for name in names)]
            for file, metrics in sorted(test.by_file, key=lambda each: each[1]["accuracy"])
        )
        sections["By file"] = _table(["file", *names], rows)
    sections["Worst mistakes"] = _mistakes(test, classes)
    sections["Settings"] = f"<pre>{html.escape(settings)}</pre>"
    title = html.escape(experiment.name)
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items())
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{title}</title>\n'
        f"<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n"
    ).encode(errors="replace")


def _mistakes(test: Assessment, classes: Sequence[str]) -> str:
    if not test.mistakes:
        return "<p>There are none.</p>"
    if test.mistakes[0].truth is None:
        shapes, titles = zip(*((each.points, each.title) for each in test.mistakes), strict=True)
        return _image(plot.clouds(shapes, titles=titles), "; ".join(titles))
    if test.by_file:
        return "\n".join(
            _image(
                plot.error_map(points, np.asarray(truth), np.asarray(given), classes, title), title
            )
            for title, points, truth, given in test.mistakes[:_SEGMENTATION_MISTAKES]
        )
    return "\n".join(
        _image(
            plot.clouds(
                [points, points],
                [truth, predicted],
                titles=[title, "predicted"],
                names=classes,
                columns=2,
            ),
            title,
        )
        for title, points, truth, predicted in test.mistakes[:_SEGMENTATION_MISTAKES]
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f"<table>\n{line('th', header)}{body}</table>"


def _cell(name: str, value: float) -> str:
    return "" if np.isnan(value) else format_metric(name, value)


def _image(figure: Any, description: str) -> str:
    content = base64.b64encode(plot.png(figure)).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{content}">'
