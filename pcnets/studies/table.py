"""What a study is given, and what it finds."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pcnets.inference import Predictor

# Trains, or opens again, the variant of that name: the study's experiment with these settings.
type Trainer = Callable[[str, Mapping[str, Any]], Predictor]


class Table(NamedTuple):
    """Test accuracy by row, then by the value of what is `varied`. It prints as Markdown."""

    varied: str
    rows: Mapping[str, Mapping[Any, float]]

    def __str__(self) -> str:
        columns = list(next(iter(self.rows.values())))
        lines = [
            [self.varied, *map(str, columns)],
            ["---"] * (len(columns) + 1),
            *([name, *(f"{100 * row[c]:.1f}" for c in columns)] for name, row in self.rows.items()),
        ]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
