"""The command line: `pcnets`, or `python launch.py` in a checkout."""

import signal
import sys
from collections.abc import Sequence

from absl import flags

import pcnets
from pcnets._base import limits
from pcnets._base.errors import UsageError, suggestion
from pcnets.cli.commands import COMMANDS
from pcnets.cli.options import FLAGS


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command and returns the exit status. A user's mistake gets a message, no traceback."""
    try:
        with limits.within_memory("Cut the largest files into smaller ones."):
            _run(sys.argv[1:] if arguments is None else arguments)
    except (UsageError, flags.Error, OSError) as error:
        print(f"pcnets: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"\npcnets: {str(interrupt) or 'Stopped.'}", file=sys.stderr)
        return 128 + getattr(interrupt, "signal_number", signal.SIGINT)
    return 0


def _run(arguments: Sequence[str]) -> None:
    named = bool(arguments) and not arguments[0].startswith("-")
    name, arguments = (arguments[0], arguments[1:]) if named else ("train", arguments)
    if name not in COMMANDS:
        raise UsageError(f"unknown command {name}. {suggestion(name, COMMANDS)}")
    if {"-h", "--help"} & set(arguments):
        print(_help([name] if named else list(COMMANDS)))
        return
    if "--version" in arguments:
        print(f"pcnets {pcnets.__version__}")
        return
    command = COMMANDS[name]
    values = command.flag_values()
    try:
        files = values(["pcnets", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = "Settings without a flag go in --set, as in --set train.learning_rate=0.01."
        raise UsageError(f"{error}\n{hint}" if "set" in values else str(error)) from None
    if empty := [flag for flag in values if values[flag].value == ""]:
        raise UsageError(f"--{empty[0]} is empty")
    if missing := [flag for flag in command.required if values[flag].value is None]:
        raise UsageError(f"{name} needs --{missing[0]}: {FLAGS[missing[0]][2]}")
    if bool(files) != command.takes_files:
        problem = f"unexpected argument {files[0]}" if files else f"{name} needs files or folders"
        raise UsageError(f"{problem}; see `pcnets {name} --help`")
    if failures := command.run(values, files):
        raise UsageError(f"{failures:,} of the files could not be used")


def _help(names: Sequence[str]) -> str:
    lines = ["usage: pcnets [COMMAND] [--FLAG=VALUE ...] [FILE ...]", "       pcnets --version"]
    for name in names:
        lines += ["", f"{name}: {COMMANDS[name].run.__doc__}"]
        lines += [f"  --{flag:<13}{FLAGS[flag][2]}" for flag in COMMANDS[name].flag_names]
    return "\n".join(lines)
