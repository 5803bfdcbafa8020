"""The backends by name. Adding one is a file and a line in BACKENDS."""

import functools
import importlib
from collections.abc import Callable

from cvxfqi.backends.base import Backend, Chain, find_refusal
from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression

type BackendLike = str | Backend | Callable[..., object]

# name: (module, class, its arguments); a module is imported on first use.
BACKENDS: dict[str, tuple[str, ...]] = {
    "native": ("native", "Native"),
    "reference": ("conic", "Reference"),
    "clarabel": ("conic", "Conic", "CLARABEL"),
    "scs": ("conic", "Conic", "SCS"),
    "ecos": ("conic", "Conic", "ECOS"),
    "proximal": ("proximal", "Proximal"),
    "mtfl": ("mtfl", "Mtfl"),
    "random_walk": ("random_walk", "RandomWalk"),
}


def get_backend(backend: BackendLike) -> Backend:
    """The Backend for a name, a user's function, or a Backend."""
    if isinstance(backend, str):
        return _load_backend(backend.lower())
    if isinstance(backend, Backend):
        return backend
    if callable(backend) and not isinstance(backend, type):
        from cvxfqi.backends.function import Function

        return Function(backend)
    raise InputError(f"backend must be a name, a function or a Backend, not {backend!r:.60}")


@functools.cache
def _load_backend(name: str) -> Backend:
    if name == "auto":
        from cvxfqi.backends.cone_program import ConeProgramBackend
        from cvxfqi.backends.newton import Newton
        from cvxfqi.backends.proximal import ShortProximal

        native, proximal, reference = (
            _load_backend("native"),
            ShortProximal(),
            _load_backend("reference"),
        )
        steps = [native, ShortProximal(solves_newton_steps=True), reference]
        newton = Newton(Chain("least squares", steps))
        return Chain("auto", [native, proximal, ConeProgramBackend(), newton, reference])
    if name in BACKENDS:
        module, class_name, *arguments = BACKENDS[name]
        return getattr(importlib.import_module(f"{__name__}.{module}"), class_name)(*arguments)
    from cvxfqi.backends.conic import Conic, get_installed_solvers

    if name.upper() in get_installed_solvers():
        return Conic(name.upper())
    known = dict.fromkeys(["auto", *BACKENDS, *(each.lower() for each in get_installed_solvers())])
    raise InputError(f"backend {name!r} is unknown or not installed; choose {', '.join(known)}")


def list_compatible_backends(problem: Regression) -> list[str]:
    """The names of the package's backends that accept the problem."""
    return [name for name in BACKENDS if find_refusal(_load_backend(name), problem) is None]
