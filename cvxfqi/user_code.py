"""Loading and inspecting users' Python code, without lasting changes to the import system."""

import annotationlib
import contextlib
import importlib.util
import inspect
import itertools
import operator
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from cvxfqi.errors import InputError

_import_state_lock = threading.Lock()


def read_source(path: Path) -> str:
    """Return the text of a Python file, decoded as the interpreter would decode it."""
    return importlib.util.decode_source(path.read_bytes())


@contextlib.contextmanager
def load_module(
    path: Path, source: str | None = None, name: str | None = None
) -> Iterator[ModuleType]:
    """Execute the file `path`, or `source` under that file name, and yield it as a module.

    Inside the block the module is in `sys.modules`, where dataclasses, pickle and Numba look it
    up. Its name is `name`, by default the file's stem, with a suffix if that is in use.
    Exceptions of the code propagate, SystemExit included.
    """
    code = compile(read_source(path) if source is None else source, path, "exec")
    name = name or path.stem
    with _import_state_lock:
        candidates = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        name = next(candidate for candidate in candidates if candidate not in sys.modules)
        module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(code, vars(module))
        yield module
    finally:
        sys.modules.pop(name, None)


@contextlib.contextmanager
def add_import_directory(directory: Path, prepend: bool = True) -> Iterator[None]:
    """Put `directory` first on `sys.path` inside the block, or last if `prepend` is False.

    On exit, its top-level `.py` files that the block imported are removed from `sys.modules`, so
    that a file of the same name in another directory can be imported later.
    """
    directory = directory.resolve()
    with _import_state_lock:
        previous_modules = set(sys.modules)
        sys.path.insert(0 if prepend else len(sys.path), str(directory))
    try:
        yield
    finally:
        with _import_state_lock:
            indices = [index for index, entry in enumerate(sys.path) if entry == str(directory)]
            if indices:
                del sys.path[indices[0 if prepend else -1]]
            if len(indices) <= 1:  # Otherwise the directory is still in use.
                for name in set(sys.modules) - previous_modules:
                    file = getattr(sys.modules.get(name), "__file__", None)
                    if file == str(directory / f"{name}.py"):
                        del sys.modules[name]


@contextlib.contextmanager
def load_object(reference: str) -> Iterator[object]:
    """Yield what "FILE.py:NAME" or "package.module:NAME" names, or raise InputError.

    Inside the block, the code can import from the directory that `locate_module` returns.
    """
    location, _, name = reference.rpartition(":")
    directory, module_name = locate_module(location)
    with add_import_directory(directory), contextlib.ExitStack() as stack:
        try:
            if module_name is None:
                module = stack.enter_context(load_module(Path(location).absolute()))
            else:
                module = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            reason = traceback.format_exception_only(error)[-1].strip()
            raise InputError(f"{location} cannot be loaded: {reason}") from None
        try:
            value = operator.attrgetter(name)(module)
        except AttributeError:
            raise InputError(f"{location} has no function or object {name!r}") from None
        yield value


def locate_module(location: str) -> tuple[Path, str | None]:
    """Return the directory to import from, and the module's name; None for a file in no package.

    `location` is a file, or a module that is installed or in the current directory.
    """
    if not location.endswith(".py"):
        return Path.cwd(), location
    if not (path := Path(location).resolve()).is_file():
        raise InputError(f"{location}: there is no such file")
    packages = list(itertools.takewhile(lambda p: (p / "__init__.py").is_file(), path.parents))
    if not packages:
        return path.parent, None
    parts = path.with_suffix("").relative_to(packages[-1].parent).parts
    return packages[-1].parent, ".".join(parts).removesuffix(".__init__")


def get_signature(function: Callable[..., object]) -> inspect.Signature | None:
    """Return the signature, or None if there is none, as for some compiled functions.

    An annotation may name a type that is imported only under `TYPE_CHECKING`.
    """
    try:
        return inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    except TypeError, ValueError:
        return None


def format_error_location(error: BaseException, caller: Path, source: Path | None = None) -> str:
    """Return " (file.py, line 12)" for the last line of `source` in the traceback, or "".

    By default `source` is the file of the first frame outside the directory `caller`. That is the
    user's own file; later files belong to the libraries that it calls.
    """
    frames = traceback.extract_tb(error.__traceback__)
    files = [Path(frame.filename) for frame in frames]
    source = source or next((file for file in files if not file.is_relative_to(caller)), None)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == source]
    return f" ({source.name}, line {lines[-1]})" if source and lines else ""
