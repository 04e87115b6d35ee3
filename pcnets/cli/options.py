"""Every flag, and the form of a command."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from absl import flags

FLAGS: dict[str, tuple[Callable[..., Any], Any, str]] = {
    "experiment": (flags.DEFINE_string, "shapes", "A name from `list`, or a TOML file (shapes)."),
    "data_dir": (
        flags.DEFINE_string,
        None,
        "The data set's folder or zip file (the run's, or a download).",
    ),
    "workdir": (flags.DEFINE_string, None, "The run's folder (runs/<experiment>)."),
    "epochs": (flags.DEFINE_integer, None, "How many epochs the schedule spans."),
    "batch_size": (flags.DEFINE_integer, None, "Clouds in a step, over all devices."),
    "seed": (flags.DEFINE_integer, None, "Decides every random draw."),
    "init_from": (flags.DEFINE_string, None, "A model to take the first weights from."),
    "set": (flags.DEFINE_multi_string, [], "Any setting, as path=value. May be repeated."),
    "model": (flags.DEFINE_string, None, "A name from `list`, a finished run, or a model's file."),
    "trust_code": (flags.DEFINE_bool, False, "Runs the code that comes with the model or run."),
    "votes": (flags.DEFINE_integer, None, "How many passes to average."),
    "num_points": (flags.DEFINE_integer, None, "Thins each cloud to this many points."),
    "rotated": (flags.DEFINE_bool, None, "Gives each shape a fixed random orientation."),
    "task": (flags.DEFINE_string, None, "Scores classification or retrieval (as it was trained)."),
    "out": (flags.DEFINE_string, None, "The folder for predictions, or else the file to write."),
    "category": (flags.DEFINE_string, None, "What kind of object the files hold, for parts."),
    "up_axis": (flags.DEFINE_string, None, "x, y or z (that of the training data)."),
    "orientation": (
        flags.DEFINE_string,
        None,
        "The objects' pose: aligned, upright or any (any for shipped models, else as trained).",
    ),
    "precision": (flags.DEFINE_string, None, "float32, or bfloat16 for quicker products."),
    "columns": (flags.DEFINE_string, None, "Names for a bare table's columns: x,y,z,intensity."),
    "unit": (flags.DEFINE_string, None, "Of scans without a coordinate system: m, mm, ft, degree."),
    "keep_labels": (flags.DEFINE_bool, False, "Labels only the points of a scan that have none."),
    "ply": (flags.DEFINE_bool, False, "Writes PLY files that are colored by label."),
    "overwrite": (flags.DEFINE_bool, False, "Replaces other outputs, but never an input."),
    "gallery": (flags.DEFINE_string, None, "The folder of shapes to search."),
    "top": (flags.DEFINE_integer, None, "How many classes (1) or matches (5) to give."),
    "name": (flags.DEFINE_string, None, "Which study: density, kdnet or robustness."),
    "distributed": (flags.DEFINE_bool, False, "Joins the same command on other hosts."),
    "json": (flags.DEFINE_bool, False, "Prints the result as JSON."),
}


class Command(NamedTuple):
    """What a command does, and what it takes.

    Attributes:
        run: Takes the flags and the files, and returns how many failed. Its docstring is its help.
        usage: The names of its flags. One that is required ends in `!`.
        takes_files: Whether files follow them.
    """

    run: Callable[[flags.FlagValues, Sequence[str]], int | None]
    usage: str
    takes_files: bool = False

    @property
    def flag_names(self) -> list[str]:
        return self.usage.replace("!", "").split()

    @property
    def required(self) -> list[str]:
        return [name[:-1] for name in self.usage.split() if name.endswith("!")]

    def flag_values(self) -> flags.FlagValues:
        """Returns a fresh set of flags, apart from absl's global ones."""
        values = flags.FlagValues()
        for name in self.flag_names:
            define, default, help_text = FLAGS[name]
            define(name, default, help_text, flag_values=values)
        return values
