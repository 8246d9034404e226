"""The classes that a saved file may hold.

A record is a frozen dataclass of plain values, arrays and other records. Its tag and its field
names are part of the file format: see docs/files.md before changing either.
"""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

RECORDS: dict[str, type] = {}


def record(tag: str) -> Callable[[Class], Class]:
    """Let instances of a dataclass be saved, under a name that outlives any renaming."""

    def register(cls: Class) -> Class:
        RECORDS[tag] = cls
        return cls

    return register


class UserExtensible:
    """A base that users subclass. A file holds only the subclass's name; `load` is given it."""
