"""`report.html`: a finished run on one page that needs no other file."""

import base64
import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pcnets import plot
from pcnets.inference import Predictor
from pcnets.tasks import Assessment

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } table { border-collapse: collapse } pre { overflow: auto }
th, td { padding: .15em 1em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left }
"""
_SEGMENTATION_MISTAKES = 4


def report(predictor: Predictor, history: Sequence[Mapping[str, float]], test: Assessment) -> bytes:
    experiment, classes = predictor.experiment, predictor.classes
    overall = [(name, value) for name, value in test.metrics.items() if "/" not in name]
    by_class = zip(test.rows, *(column.tolist() for column in test.table.values()), strict=True)
    settings = experiment.without_paths().to_toml()
    sections = {
        "Test split": _table(["figure", "value"], overall),
        "Training": _image(plot.curves(history), "The loss and other figures of each epoch"),
        "Confusion": _image(plot.confusion(test.confusion, classes), "True and predicted classes"),
        "By class": _table(["class", *test.table], by_class),
        "Worst mistakes": _mistakes(test, classes),
        "Settings": f"<pre>{html.escape(settings)}</pre>",
    }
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


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(line("td", map(_cell, row)) for row in rows)
    return f"<table>\n{line('th', header)}{body}</table>"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.1%}"
    return f"{value:,}" if isinstance(value, int) else value


def _image(figure: Any, description: str) -> str:
    content = base64.b64encode(plot.png(figure)).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{content}">'
