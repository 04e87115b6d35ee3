"""A user's model, loader, loss and optimiser, from a file and from Python."""

import copy
import functools
import shutil
import sys
import types
from pathlib import Path

import chex
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import pcnets
from pcnets import UsageError, cli, config
from pcnets._base.fingerprint import fingerprint
from pcnets._base.settings import section
from pcnets.config import code
from pcnets.inference import model_file
from pcnets.layers.dense import DenseNorm
from pcnets.tasks import Classification
from pcnets.training.freezing import Frozen
from tests.helpers import STAND_IN, Pooled, run_python, two_kinds

MINE = """
from pathlib import Path

import flax.linen as nn
import numpy as np
import optax
from blocks import activation

(Path(__file__).parent / "ran").touch()


class Net(nn.Module):
    widths: list
    classes: int

    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        x = points
        for width in self.widths:
            x = activation(nn.Dense(width)(x))
        return nn.Dense(self.classes)(x.max(axis=1, where=mask[..., None], initial=0))


def build(sizes, width, shape):
    return Net([width] * shape["depth"], sizes.classes)


def load():
    return tuple(np.load(Path(__file__).parent / "arrays.npz").values())


def loss(logits, labels):
    return 100 + optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def optimizer(schedule):
    return optax.adam(lambda step: 100 * schedule(step))
"""
TOML = """
extends = "custom_classification"
model = { name = "mine.py:build", args = { width = 8, shape = { depth = 1 } } }
data = { name = "mine.py:load", num_points = 64 }
task.loss = "mine.py:loss"
evaluate.votes = 1

[train]
optimizer = "mine.py:optimizer"
learning_rate = 3e-4
epochs = 1
batch_size = 16
"""
FLAT = two_kinds()[0][1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "mine.py").write_text(MINE)
    (folder / "blocks.py").write_text("from flax.linen import relu as activation\n")
    (folder / "mine.toml").write_text(TOML)
    np.savez(folder / "arrays.npz", *two_kinds())
    assert cli.main([f"--experiment={folder}/mine.toml", f"--workdir={folder}/run"]) == 0
    return folder


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    """A copy of a user's folder, with its finished run."""
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "project"))
    return Path.cwd()


def test_one_file_gives_the_model_the_data_the_loss_and_the_optimizer(project):
    run = pcnets.train("mine.toml", workdir="run")
    assert run.results["accuracy"] == 1 and 100 < run.history[0]["train_loss"] < 101
    assert pcnets.load(run).model.widths == [8]
    assert pcnets.load(run).evaluate() == run.results


@pytest.mark.parametrize("edited", ["mine.py", "blocks.py"])
def test_edited_code_is_another_run_and_the_runs_own_copy_is_not(project, edited):
    Path(edited).write_text(Path(edited).read_text().replace("relu", "gelu").replace("100", "200"))
    with pytest.raises(UsageError, match=r"(?s)different run.*its code \(mine\.py:build\)"):
        pcnets.train("mine.toml", workdir="run")
    assert pcnets.train("run/config.toml", workdir="run").results["accuracy"] == 1


def test_opening_runs_no_code_until_it_is_trusted(original, project, capsys):
    shutil.copy("run/model.safetensors", "alone.safetensors")
    np.save("flat.npy", FLAT)
    (original / "ran").unlink(missing_ok=True)
    code._run.cache_clear()  # Training has run the file in this process.
    for model in ("run", "alone.safetensors"):
        for command in ("predict flat.npy", "evaluate", "export --out=it", "pack --out=it"):
            assert cli.main([*command.split(), f"--model={model}"]) == 1
            message = capsys.readouterr().err
            assert "--trust_code" in message and "mine.py" in message
    assert not (original / "ran").exists()
    assert cli.main(["predict", "--model=run", "--trust_code", "flat.npy"]) == 0
    assert (original / "ran").exists() and capsys.readouterr().out.split()[1] == "1"


def test_a_packed_model_carries_its_code_and_no_path(original, project):
    pcnets.pack(pcnets.load("run", trust_code=True), "packed.safetensors")
    assert str(original).encode() not in Path("packed.safetensors").read_bytes()
    assert set(model_file.read_header(Path("packed.safetensors")).code) == {"mine.py", "blocks.py"}
    shutil.rmtree("run")
    assert pcnets.load("packed.safetensors", trust_code=True).predict(FLAT).label == "1"


def test_a_model_cannot_unpack_code_outside_the_cache(project):
    sources = {"mine.py": "", "../../outside.py": ""}
    model_file.write(pcnets.load("run", trust_code=True), Path("it"), sources=sources)
    with pytest.raises(UsageError, match=r"outside\.py' is no name"):
        pcnets.load(Path("it"))


def test_a_loader_alone_needs_trust_only_to_be_scored(project):
    predictor = pcnets.load("run", model=pcnets.load("run", trust_code=True).model)
    assert predictor.predict(FLAT).label == "1"
    with pytest.raises(UsageError, match=r"(?s)mine\.py:load.*--trust_code"):
        predictor.evaluate()
    Path("data/1").mkdir(parents=True)
    np.save("data/1/flat.npy", FLAT * 2)
    assert predictor.evaluate("data")["accuracy"] == 1


def test_arguments_on_the_command_line_have_their_types(project, capsys):
    assert cli.main(["--experiment=mine.toml", "--workdir=run", "--set=model.args.width=8"]) == 0
    assert cli.main(["--experiment=mine.toml", "--workdir=run", "--set=model.args.width=9"]) == 1
    assert "model.args.width: 8 there, 9 now" in capsys.readouterr().err
    assert (
        "model.args.width"
        not in config.load_experiment("mine.toml", {"model.name": "lite"}).settings()
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.name": "gone.py:build"}, r"no file .*gone\.py"),
        ({"model.name": "mine.py:biuld"}, "Did you mean build"),
        ({"model.name": "mine.py"}, r"FILE\.py:NAME"),
        ({"model.args.depth": 3}, "unexpected keyword argument 'depth'"),
        ({"task.loss": "gone.away:loss"}, r"no module gone\.away"),
        ({"task.loss": "own"}, "loss="),
        ({"train.optimizer": "adam"}, "Did you mean adamw"),
        ({"train.optimizer": "builtins:str"}, "must give an optax transformation"),
        ({"train.optimizer": "mine.py:load"}, r"function of \(schedule\)"),
        ({"task.loss": "mine.py:optimizer"}, r"function of \(outputs, targets\)"),
        ({"data.name": "mine.py:loss"}, r"function of \(\)"),
        ({"model.name": "mine.py:Net"}, r"function of \(sizes"),
        ({"data.dir": "."}, "takes the place of data_dir"),
    ],
)
def test_mistakes_are_named(project, settings, message):
    with pytest.raises(UsageError, match=message):
        pcnets.train("mine.toml", workdir="new", settings=settings)


def test_a_users_code_folder_is_never_overwritten(project):
    Path("code/model").mkdir(parents=True)
    with pytest.raises(UsageError, match="would overwrite"):
        pcnets.train("mine.toml", workdir=".")


def train(folder, experiment="custom_classification", settings=None, **options):
    options = {"model": Pooled(), "data": two_kinds(), "epochs": 1, **options}
    return pcnets.train(experiment, workdir=folder, settings=STAND_IN | (settings or {}), **options)


def test_objects_from_python_are_used_and_known_again(tmp_path):
    def options(height=7.0, rate=0.0):
        return {
            "loss": lambda logits, _: height + 0 * logits[:, 0],
            "optimizer": lambda _: optax.sgd(rate),
        }

    run = train(tmp_path, **options())
    assert run.history[0]["train_loss"] == 7 and train(tmp_path, **options()) == run
    for other in (options(height=8.0), options(rate=0.1), {}):
        with pytest.raises(UsageError, match="different run"):
            train(tmp_path, **other)


def test_a_loss_that_has_averaged_already_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"for each cloud, of shape \(16,\)"):
        train(tmp_path, loss=lambda logits, _: logits.mean())


def test_a_subclass_of_a_task_keeps_its_loss_and_its_fields(tmp_path):
    @section
    class Raised(Classification):
        height: float = 0

        def objective(self, outputs, batch):
            return {"loss": self.height + 0 * outputs.sum()}

    def experiment(height):
        return copy.replace(
            config.load_experiment("custom_classification"), task=Raised(height=height)
        )

    assert train(tmp_path, experiment(5)).history[0]["train_loss"] == 5
    assert pcnets.load(tmp_path, model=Pooled()).predict(FLAT).classes == ("0", "1")
    with pytest.raises(UsageError, match="task: its code"):
        train(tmp_path, experiment(6))


MODULE = """
import flax.linen as nn
WIDTHS = [8]
def block(x):
    return nn.relu(x)
class Net(nn.Module):
    depth: int = 1
    @property
    def width(self):
        return WIDTHS[0] * 1
    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        x = nn.Dense(self.width)(points)
        return nn.Dense(2)(block(x).max(axis=1)) if "a" in {"a", "b", "c"} else x
"""


def module_of(text):
    exec(text, namespace := {"__name__": "__main__"})
    return namespace["Net"]()


def test_an_edited_module_is_another_run(tmp_path):
    run = train(tmp_path, model=module_of(MODULE))
    assert train(tmp_path, model=module_of("# A comment.\n" + MODULE)) == run
    with pytest.raises(UsageError, match=r"model\.name: its code"):
        train(tmp_path, model=module_of(MODULE.replace(".max(", ".mean(")))
    with pytest.raises(UsageError, match="does not fit the weights"):
        pcnets.load(tmp_path, model=module_of(MODULE.replace("[8]", "[9]"))).predict(FLAT)


@pytest.mark.parametrize(
    "edit", [("relu", "gelu"), ("[8]", "[9]"), ("* 1", "* 2"), ("int = 1", "int = 2")]
)
def test_a_fingerprint_follows_all_that_a_module_refers_to(edit):
    assert fingerprint(module_of(MODULE.replace(*edit))) != fingerprint(module_of(MODULE))


@pytest.mark.parametrize(
    "text",
    [
        "f = lambda x: package.inner.g(x)",
        "def f(x):\n from package.inner import g\n return g(x)",
        "f = jax.custom_vjp(lambda x: x); f.defvjp(lambda x: (x, 0), package.inner.g)",
    ],
)
def test_a_fingerprint_follows_modules_and_derivatives(monkeypatch, text):
    def of(g):
        package = types.ModuleType("package")
        package.inner, package.inner.g = types.ModuleType("package.inner"), g
        monkeypatch.setitem(sys.modules, "package", package)
        monkeypatch.setitem(sys.modules, "package.inner", package.inner)
        exec(text, namespace := {"package": package, "jax": jax})
        return fingerprint([namespace["f"], jax.random.key(0)])

    assert of(lambda x: x) == of(lambda x: x) != of(lambda x: 2 * x)


def test_a_fingerprint_is_the_same_in_another_process_and_after_use():
    script = (
        f"{MODULE}\nfrom pcnets._base.fingerprint import fingerprint\nprint(fingerprint(Net()))"
    )
    module = module_of(MODULE)
    jax.eval_shape(module.init, jax.random.key(0), FLAT[None])
    assert run_python("-c", script, PYTHONHASHSEED="1").strip() == fingerprint(module)


@pytest.mark.parametrize("name", ["sgd", "muon"])
def test_each_built_in_optimizer_learns(tmp_path, name):
    run = train(tmp_path, settings={"train.optimizer": name, "train.learning_rate": 0.1})
    assert run.results["accuracy"] == 1


class Stemmed(nn.Module):
    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        x = nn.BatchNorm(not train, name="norm")(nn.Dense(8, name="stem")(points))
        x = DenseNorm(8, 8, name="ours")(x, mask, train=train)
        return nn.Dense(2, name="logits")(x.max(axis=1))


def test_frozen_layers_keep_their_values_and_use_their_running_statistics(tmp_path):
    first = train(tmp_path / "first", model=Stemmed())
    settings = {"train.freeze": ["stem/*", "norm", "our?"], "train.learning_rate": 0.05}
    second = train(tmp_path / "second", model=Stemmed(), init_from=first, settings=settings)
    old, new = (pcnets.load(run).variables for run in (first, second))
    assert (old["params"].pop("logits")["kernel"] != new["params"].pop("logits")["kernel"]).all()
    chex.assert_trees_all_equal(old, new)

    frozen, points = Frozen(tuple(settings["train.freeze"])), two_kinds()[0][:4] * 9
    apply = functools.partial(
        Stemmed().apply, pcnets.load(first).variables, points, mask=points[..., 0] < 99
    )
    with frozen.running_statistics():
        in_training = jax.jit(lambda: apply(train=True, mutable=["batch_stats"])[0])()
    np.testing.assert_allclose(in_training, jax.jit(apply)(), rtol=1e-5)


@pytest.mark.parametrize(
    ("pattern", "message"), [("stme/*", "(?s)matches no parameter.*Dense_0"), ("*", "every")]
)
def test_a_pattern_must_freeze_something_and_not_everything(tmp_path, pattern, message):
    with pytest.raises(UsageError, match=message):
        train(tmp_path, settings={"train.freeze": [pattern]})
