"""How public calls present their arguments: in `help`, and to users of other libraries."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from pixelmill.transforms.core.errors import ParameterError

F = TypeVar("F", bound=Callable[..., Any])

# The special methods that `help` shows.
_SHOWN = ("__call__", "__getitem__", "__init__", "__new__")


class ForeignArgumentError(ParameterError, TypeError):
    """A call got another library's argument. As for any unknown one, that is a `TypeError`."""


def instead_of(advice: Mapping[str, str]) -> Callable[[F], F]:
    """Decorate a method, so that each keyword in `advice` fails with what to write instead."""

    def decorate(method: F) -> F:
        @functools.wraps(method)
        def checked(self: Any, /, *arguments: Any, **named: Any) -> Any:
            if foreign := [key for key in named if key in advice]:
                caller = type(self).__name__ if method.__name__ == "__init__" else method.__name__
                lines = "".join(f"\n  {key}: {advice[key]}" for key in foreign)
                raise ForeignArgumentError(f"{caller} does not take {', '.join(foreign)}.{lines}")
            return method(self, *arguments, **named)

        return cast(F, checked)

    return decorate


def hide_annotations(function: Any) -> None:
    """Have `help` show only a function's names and defaults. Its docstring describes the rest.

    Spelt out, with their modules and bounds, the annotations fill a screen. Editors read the
    source, and `typing.get_type_hints` still finds them.
    """
    whole = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in whole.parameters.values()]
    function.__signature__ = inspect.Signature(bare)


def tidy_exports(package: str) -> None:
    """Hide the annotations of the functions and methods that a package exports."""
    module = sys.modules[package]
    exported = [getattr(module, name) for name in module.__all__]
    classes = {base for value in exported if isinstance(value, type) for base in value.__mro__}
    ours = (cls for cls in classes if cls.__module__.startswith("pixelmill."))
    members = (item for cls in ours for item in vars(cls).items())
    methods = [value for name, value in members if name[0] != "_" or name in _SHOWN]
    for value in (*exported, *methods):
        function = getattr(value, "__func__", value)
        if inspect.isfunction(function) and function.__annotations__:
            hide_annotations(function)
