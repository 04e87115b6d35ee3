"""PointNet++'s study: how each kind of grouping bears sparser clouds than it was trained on."""

from collections.abc import Iterator

from pcnets.studies.table import Table, Trainer

EXPERIMENT, MOVES_POINTS = "modelnet40_quick", False
DEFAULTS = {"train.epochs": 8}

_MODELS = {"SSG": "lite", "MSG": "lite_msg", "Dilated": "lite_msg_dilated", "MRG": "lite_mrg"}
_DROPOUTS = {"Points, without input dropout": 0.0, "Points, with input dropout": 0.875}
_POINTS = 1024, 512, 256, 128


def tables(train: Trainer) -> Iterator[Table]:
    for title, dropout in _DROPOUTS.items():
        rows = {}
        for name, model in _MODELS.items():
            settings = {"model.name": model, "augment.input_dropout": dropout}
            predictor = train(f"{model}_dropout" if dropout else model, settings)
            rows[name] = {n: predictor.evaluate(num_points=n)["accuracy"] for n in _POINTS}
        yield Table(title, rows)
