"""The engine's inner loops: plain Python that Numba can compile; see `native.compiled`."""
