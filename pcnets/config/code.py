"""The one place that loads a user's code, which a setting names as `FILE.py:NAME`."""

import ast
import functools
import importlib
import importlib.util
import inspect
import shutil
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import flax.linen as nn

from pcnets._base import storage
from pcnets._base.errors import UsageError, suggestion
from pcnets._base.settings import is_reference

type Sources = Mapping[str, str]  # The text of files, by their paths within one folder.

# In a folder of copies, names the folder that they came from. A copy gets its `__file__` there, so
# that it still finds the data beside the original.
_ORIGIN_FILE = ".origin"


def file_of(setting: object) -> Path | None:
    """Returns the Python file that a setting names, if it names one."""
    place = setting.rpartition(":")[0] if is_reference(setting) else ""
    return Path(place) if place.endswith(".py") else None


def moved(reference: str, file: Path | str) -> str:
    """Returns a reference to the same name in another file."""
    return f"{file}:{reference.rpartition(':')[2]}"


def resolve(reference: str) -> Callable[..., Any]:
    """Runs the file or imports the module that a reference names, and returns its function."""
    place, _, name = reference.rpartition(":")
    if file := file_of(reference):
        files, original = sources(file), _home(file) / file.name
        # An unchanged original is run for its copy, so that its imports find their own data too.
        is_same = all(_has_text(original.parent / each, text) for each, text in files.items())
        module = _run((original if is_same else file).absolute(), tuple(files.items()))
    else:
        try:
            module = importlib.import_module(place)
        except ModuleNotFoundError as error:
            if not f"{place}.".startswith(f"{error.name}."):  # The user's module lacks an import.
                raise
            hint = f"For a file, write {place}.py:{name}."
            raise UsageError(f"there is no module {place}. {hint}") from None
    functions = [key for key, value in vars(module).items() if callable(value)]
    if not callable(getattr(module, name, None)):
        raise UsageError(f"{place} has no function {name}. {suggestion(name, functions)}")
    return getattr(module, name)


def check_arguments(function: Any, name: str, *arguments: str, **keywords: Any) -> None:
    """Refuses a user's function that cannot be called with these arguments."""
    expected = f"{name} must be a function of ({', '.join([*arguments, *keywords])})"
    if not callable(function) or (inspect.isclass(function) and issubclass(function, nn.Module)):
        raise UsageError(f"{expected}, got {function!r}")
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise UsageError(f"{expected}, but {error}") from None
    except ValueError:  # A built-in function may have no signature.
        pass


def sources(file: Path) -> dict[str, str]:
    """Reads a file, and the modules in its folder that it imports. It runs none of them."""
    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    found, pending = {}, [file]
    while pending:
        path = pending.pop()
        if (name := path.relative_to(file.parent).as_posix()) not in found:
            found[name] = importlib.util.decode_source(path.read_bytes())
            pending += _local_imports(ast.parse(found[name], path), file.parent)
    return dict(sorted(found.items()))


def write_sources(files: Sources, folder: Path) -> None:
    """Writes files under a folder. A name that would leave it is refused."""
    for name, text in files.items():
        place = PureWindowsPath(name)  # Takes either slash.
        if place.anchor or ".." in place.parts or place.suffix != ".py":
            raise UsageError(f"{name!r} is no name for a Python file within a folder")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        storage.write_whole(folder / name, text.encode())


def holds(folder: Path, files: Sources) -> bool:
    """Returns whether a folder's Python files are exactly these."""
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.py")}
    return found.keys() == files.keys() and all(
        _has_text(path, files[name]) for name, path in found.items()
    )


def copy_to(file: Path, folder: Path) -> None:
    """Copies a file and the modules that it imports, so that it runs as it did."""
    origin, files = _home(file), sources(file)
    if holds(folder, files) and _home(folder / file.name) == origin:
        return
    shutil.rmtree(folder, ignore_errors=True)  # An earlier run that saved nothing may have left it.
    folder.mkdir(parents=True)
    storage.write_json(folder / _ORIGIN_FILE, str(origin))
    write_sources(files, folder)


def is_copy(folder: Path) -> bool:
    """Returns whether `copy_to` made a folder."""
    return (folder / _ORIGIN_FILE).exists()


def _has_text(path: Path, text: str) -> bool:
    return path.is_file() and importlib.util.decode_source(path.read_bytes()) == text


def _home(file: Path) -> Path:
    return Path(storage.read_json(file.parent / _ORIGIN_FILE, str) or file.parent)


def _local_imports(tree: ast.AST, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module]
        for name in {name.partition(".")[0] for name in names} - sys.stdlib_module_names:
            if (module := folder / f"{name}.py").is_file():
                yield module
            elif name != "pcnets" and _is_local_package(folder / name):
                yield from (folder / name).rglob("*.py")


def _is_local_package(folder: Path) -> bool:
    if not folder.is_dir() or (folder / "__init__.py").is_file():
        return folder.is_dir()
    installed = importlib.util.find_spec(folder.name)  # It goes before a plain folder.
    return installed is None or installed.origin is None


@functools.lru_cache(32)
def _run(file: Path, files: tuple[tuple[str, str], ...]) -> types.ModuleType:
    """Runs a file as a module, once for each content that it and its local imports have."""
    # As for a script, its folder comes first. Modules of those names may be stale, or another's.
    local = {Path(name).parts[0].removesuffix(".py") for name, _ in files if name != file.name}
    for name in [name for name in sys.modules if name.partition(".")[0] in local]:
        del sys.modules[name]
    if local:
        sys.path[:] = [str(file.parent), *(each for each in sys.path if each != str(file.parent))]
        importlib.invalidate_caches()

    module = types.ModuleType(f"{file.stem}_{storage.digest(files)}")
    module.__file__ = str(_home(file) / file.name)
    sys.modules[module.__name__] = module  # Dataclasses look for their module there.
    # Python's bytecode cache would miss an edit within a second that keeps the file's size.
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(dict(files)[file.name], file, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = was_off
    return module
