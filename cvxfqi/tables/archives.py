"""NumPy .npz files, with nothing pickled or unpickled."""

import os
import zipfile
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.files import write_atomically


def read_arrays(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Every array of an .npz file, by name. Invalid content always raises InputError."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return {
                    name.removesuffix(".npy"): _read_member(archive, name)
                    for name in archive.namelist()
                }
        # zipfile, its decompressors and NumPy's header parser share no narrower exception type.
        except Exception as error:
            raise InputError(
                f"{path} is damaged, or is not an .npz file of plain arrays, as numpy.savez writes "
                f"for numbers and strings (Python objects are never unpickled): {error}"
            ) from None


def _read_member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # zipfile verifies the checksum only at the end of a member.
        if member.read(1):
            raise ValueError(f"{name} has more data than its shape {array.shape} needs")
    return array


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, ArrayLike]) -> None:
    """Write an .npz file at exactly this path."""
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
