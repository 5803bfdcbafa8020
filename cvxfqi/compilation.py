"""The one place where Numba compiles a kernel. Numba is imported on first use."""

from collections.abc import Callable
from typing import Any

_compiled_kernels: dict[Callable[..., Any], Callable[..., Any]] = {}


def compile_kernel[**P, T](kernel: Callable[P, T], **options: object) -> Callable[P, T]:
    """`numba.njit(**options)(kernel)`, cached on disk if any cache directory is writable."""
    if kernel not in _compiled_kernels:
        import numba

        try:
            _compiled_kernels[kernel] = numba.njit(cache=True, **options)(kernel)
        except RuntimeError:  # Numba found no writable directory
            _compiled_kernels[kernel] = numba.njit(**options)(kernel)
    return _compiled_kernels[kernel]
