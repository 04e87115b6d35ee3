import pytest

import pcnets
from tests.helpers import TINY, class_folders


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """21 training shapes, so three steps to an epoch."""
    return class_folders(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def train(data_dir):
    def run(workdir, settings=None, **options):
        options = {"data_dir": data_dir, **options}
        return pcnets.train(workdir=workdir, settings=TINY | (settings or {}), **options)

    return run


@pytest.fixture(scope="session")
def finished(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("finished"))


@pytest.fixture(autouse=True)
def without_reports(monkeypatch):
    """Drawing a report takes longer than these runs do. The tests of inference check it."""
    monkeypatch.setattr("pcnets.training.run.report", lambda *_: b"")
