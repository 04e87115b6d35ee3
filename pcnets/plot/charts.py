"""Charts of training curves, accuracies and confusion matrices."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcnets.plot.canvas import literal, panels

_MOST_NAMED, _MOST_NUMBERED = 60, 15


def curves(history: Sequence[Mapping[str, float]]) -> Any:
    """Plots the losses and the other metrics against the epoch.

    Args:
        history: The metrics of each epoch, as in `run.history`.

    Returns:
        The Matplotlib figure.
    """
    figure, (losses, others) = panels(2, 2, 5, 3.2)
    epochs = [line["epoch"] for line in history]
    for name in history[0] if history else ():
        if name.startswith(("train_", "val_")):
            panel = losses if name.endswith("loss") else others
            marker = "o" if len(epochs) < 30 else ""
            panel.plot(epochs, [line[name] for line in history], marker=marker, ms=3, label=name)
    for panel in (losses, others):
        panel.set_xlabel("epoch")
        panel.locator_params(axis="x", integer=True)
        panel.grid(alpha=0.3)
        if panel.lines:
            panel.legend(frameon=False, fontsize=8)
    return figure


def accuracies(tables: Mapping[str, Mapping[str, Mapping[Any, float]]]) -> Any:
    """Plots tables of accuracies, one panel for each. A row is a line, or bars if it is alone.

    Args:
        tables: Accuracies from 0 to 1, by the table's title, then by row, then by column.

    Returns:
        The Matplotlib figure.
    """
    figure, axes = panels(len(tables), 2, 5.2, 3.4)
    first_with_columns = {}
    for panel, (title, rows) in zip(axes, tables.items(), strict=True):
        first = first_with_columns.setdefault(tuple(next(iter(rows.values()))), panel)
        if first is not panel:  # Tables with the same columns share a scale.
            panel.sharey(first)
        for index, (name, row) in enumerate(rows.items()):
            names, percents = list(map(literal, row)), [100 * each for each in row.values()]
            if len(rows) == 1:
                panel.bar_label(panel.barh(names[::-1], percents[::-1]), fmt="%.1f", padding=2)
                panel.set(xlabel="accuracy, %", xlim=(min(percents) - 5, max(percents) + 2))
            else:
                panel.plot(names, percents, marker="o", ms=3, c=f"C{index}", label=literal(name))
                panel.set(ylabel="accuracy, %")
                panel.legend(frameon=False, fontsize=8)
                panel.grid(visible=True, alpha=0.3)
        panel.set_title(literal(title), fontsize=10)
    return figure


def confusion(counts: ArrayLike, classes: Sequence[str]) -> Any:
    """Draws a confusion matrix, with each row divided by its sum.

    Args:
        counts: A row for each true class, and a column for each predicted one.
        classes: The names of the classes.

    Returns:
        The Matplotlib figure.
    """
    counts, size = np.asarray(counts), np.clip(0.17 * len(classes) + 3.5, 4.5, 11)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure, (panel,) = panels(1, 1, size + 1, size)
    figure.colorbar(panel.imshow(fractions, cmap="Blues", vmin=0, vmax=1), shrink=0.6)
    panel.set(xlabel="predicted", ylabel="true")
    if len(classes) <= _MOST_NAMED:
        names = [literal(name[:24]) for name in classes]
        panel.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        panel.set_yticks(range(len(names)), names, fontsize=8)
    for row, column in np.argwhere(fractions >= 0.005) if len(classes) <= _MOST_NUMBERED else ():
        fraction = fractions[row, column]
        color = "white" if fraction > 0.5 else "black"
        panel.text(
            column, row, f"{fraction:.0%}", ha="center", va="center", fontsize=6, color=color
        )
    return figure
