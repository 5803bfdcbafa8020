"""Read-only arrays and attributes: the certificate must read the data that the user gave."""

from collections.abc import Callable
from typing import Self, overload

import numpy as np
import scipy.sparse as sp

_ARRAY_TYPES = (np.ndarray, sp.sparray)
_CONTAINER_TYPES = (*_ARRAY_TYPES, tuple, dict)


def freeze[T](value: T) -> T:
    """Make an array, a sparse matrix, or a tuple or dict of them read-only, and return it.

    The items of a tuple must be of one type, unless it is a named tuple.
    """
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
        if value.base is not None:
            freeze(value.base)
    elif isinstance(value, tuple):
        if type(value) is not tuple or (value and isinstance(value[0], _ARRAY_TYPES)):
            for item in value:
                freeze(item)
    elif isinstance(value, dict):
        for item in value.values():
            freeze(item)
    elif isinstance(value, sp.sparray):
        freeze((value.data, value.indices, value.indptr))
    return value


def set_attributes(instance: object, **attributes: object) -> None:
    """Initialise attributes of an immutable instance. Arrays must be private: they are frozen."""
    for value in attributes.values():
        if isinstance(value, _CONTAINER_TYPES):
            freeze(value)
    instance.__dict__.update(attributes)


def copy_with[T](instance: T, **changes: object) -> T:
    """A shallow copy of an immutable instance, with some attributes replaced."""
    other = object.__new__(type(instance))
    vars(other).update(vars(instance))
    set_attributes(other, **changes)
    return other


def immutable[T](cls: type[T]) -> type[T]:
    """Class decorator that refuses assignment to attributes, and refreezes unpickled arrays.

    As with a frozen dataclass, a user's subclass may still assign attributes of its own.
    """

    def refuse_change(instance: T, name: str) -> None:
        if type(instance) is cls:
            raise AttributeError(f"{cls.__name__} is immutable: {name!r} cannot be changed")

    def assign(instance: T, name: str, value: object) -> None:
        refuse_change(instance, name)
        object.__setattr__(instance, name, value)

    def delete(instance: T, name: str) -> None:
        refuse_change(instance, name)
        object.__delattr__(instance, name)

    def restore(instance: T, state: dict[str, object]) -> None:
        set_attributes(instance, **state)

    methods = {"__setattr__": assign, "__delattr__": delete, "__setstate__": restore}
    for name, method in methods.items():
        setattr(cls, name, method)
    return cls


class frozen_property[Owner, T]:
    """A cached property whose value is read-only. If threads race, all get the first value."""

    def __init__(self, compute: Callable[[Owner], T]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Owner, owner: type) -> T: ...
    def __get__(self, instance: Owner | None, owner: type) -> T | Self:
        if instance is None:
            return self
        return vars(instance).setdefault(self.name, freeze(self.compute(instance)))
