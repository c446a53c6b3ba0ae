"""Find a user's adapter or attack by name, and call it so that its failures keep their traceback."""

import functools
import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from dqbench.errors import AdapterError, UserError, unknown
from dqbench.files import digest


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """Turn whatever the block raises, our own messages aside, into an `AdapterError`."""
    try:
        yield
    except (UserError, AdapterError):
        raise
    except (Exception, SystemExit) as error:
        raise AdapterError(f"{what}: {type(error).__name__}: {error}") from error


def imported(target: str) -> Any:
    """One of our own objects, named as `module:Object` so that it is imported only when needed."""
    return pkgutil.resolve_name(target)


def bound(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """`function` with its options filled in, and its attributes kept."""
    return functools.update_wrapper(functools.partial(function, **options), function)


def installed(group: str) -> dict[str, str]:
    """The names that installed packages offer under an entry-point group, with their targets."""
    return {point.name: point.value for point in entry_points(group=group)}


def find(name: str, *, kind: str, group: str, built_in: Mapping[str, str], hint: str = "") -> Any:
    """The object behind a built-in name, an entry point, `file.py:Object` or `module:Object`."""
    target = built_in.get(name.lower()) or installed(group).get(name, name)
    source, _, attribute = target.rpartition(":")
    if target.endswith(".py"):
        raise UserError(f"Name the class or function too, as in {target}:Object.")
    if not source:
        forms = f"Your own is named as file.py:Object or module:Object. {hint}"
        raise unknown(kind, name, [*built_in, *installed(group)], forms)
    with blamed(f"Importing {source} failed"):
        found = _import_file(Path(source).expanduser()) if source.endswith(".py") else _import_module(source)
    for part in attribute.split("."):
        if not hasattr(found, part):
            public = [key for key, value in vars(found).items() if callable(value) and key[0] != "_"]
            raise unknown(f"object in {source}:", part, public)
        found = getattr(found, part)
    return found


def check_options(name: str, target: Callable[..., Any], options: Mapping[str, Any], given: int = 0) -> None:
    """Refuse options that `target` does not take after its first `given` arguments."""
    signature = inspect.signature(target)
    parameters = list(signature.parameters.values())[given:]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        names = [parameter.name for parameter in parameters]
        for key in options:
            if key not in names:
                raise unknown(f"option of {name}:", key, names)
    try:
        signature.bind(*[None] * given, **options)
    except TypeError as error:
        raise UserError(f"{name} cannot be called: {error}. Options are passed as --set KEY=VALUE.") from None


def _import_file(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path before the colon.")
    name = f"_dqbench_plugin_{digest(path.resolve())}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _search(path.resolve().parent)
    # Bytecode caches go by size and whole seconds, so they can hide an edit that was just made.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _import_module(name: str) -> Any:
    _search(Path.cwd())
    try:
        if all(part.isidentifier() for part in name.split(".")):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise UserError(f"There is no module {name!r}. Install it, or name a file, as in file.py:Object.")


def _search(folder: Path) -> None:
    """Let the user's code import its neighbours, as it could when run as a script."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def source_file(target: object) -> Path | None:
    """The file that defines a function, or an object's class."""
    module = sys.modules.get(getattr(target, "__module__", ""))
    path = Path(getattr(module, "__file__", None) or "")
    return path if path.is_file() else None
