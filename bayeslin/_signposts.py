"""Directions for someone who asks for a name that they know from another library."""

from typing import TYPE_CHECKING, Any, ClassVar


class Signposted:
    _signposts: ClassVar[dict[str, str]]  # names, separated by spaces, to what to use instead

    if not TYPE_CHECKING:  # a type checker would take every name to exist

        def __getattr__(self, name: str) -> Any:
            for names, advice in self._signposts.items():
                if name in names.split():
                    raise AttributeError(f"{type(self).__name__} has no {name!r}. {advice}")
            return object.__getattribute__(self, name)
