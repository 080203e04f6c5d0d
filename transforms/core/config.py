"""What ops, sources and stages share: checked, frozen fields that are also their saved form."""

import dataclasses
import enum
import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self, TypeVar, get_type_hints

import numpy as np

from pixelmill.transforms.core import params
from pixelmill.transforms.core.errors import (
    DescriptionError,
    FormatError,
    ParameterError,
    brief,
    nest_place,
    suggest,
)
from pixelmill.transforms.core.pickling import pickle_as
from pixelmill.transforms.core.printing import Brackets, Text, after, clipped, in_lines, on_one_line

C = TypeVar("C", bound="Config")
# Of a longer list of plain values, only the start is printed.
_MOST_PRINTED, _START_PRINTED = 20, 4
# As a first argument, these are printed without their name.
_UNNAMED = ("op", "ops", "transforms", "others", "root")


@dataclasses.dataclass(frozen=True)
class Config:
    """A frozen dataclass whose annotations check its fields."""

    name: ClassVar[str]
    class_noun: ClassVar[str]
    class_registry: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        # Inheriting a registered name would save a subclass as its parent.
        cls.name = cls.__name__

    def __post_init__(self) -> None:
        for key, value in parameters_of(self).items():
            object.__setattr__(self, key, self._convert(key, value, saved=False))
        self.validate()

    def __getstate__(self) -> dict[str, Any]:
        # Whatever was built or cached on first use stays behind.
        return {key: vars(self)[key] for key in self.__dataclass_fields__ if key in vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle lacks the fields that came after it.
        cls = type(self)
        late = {key: defaults_of(cls)[key] for key in hints_of(cls) if _is_late(cls, key)}
        vars(self).update(late | state)

    def __str__(self) -> str:
        return in_lines(typed_form(self))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": str(self)}  # what IPython shows

    def validate(self) -> None:
        """Check what the annotations cannot, raising `ParameterError`. The constructor calls it."""

    def to_json(self) -> dict[str, Any]:
        """Return the parameters as plain JSON values, one key for each field."""
        cls = type(self)
        return {
            key: self._encode(key, value)
            for key, value in parameters_of(self).items()
            if not _is_late(cls, key) or value != defaults_of(cls)[key]
        }

    @classmethod
    def from_json(cls, params: Mapping[str, Any]) -> Self:
        """Make the object whose `to_json` gave `params`."""
        return cls(**cls._decode(params))

    def _refuse(self, key: str, wanted: str) -> NoReturn:
        """Raise the error for a field that must be `wanted` and is not."""
        raise self._error(key, f"{key} must be {wanted}; got {brief(vars(self)[key])}")

    @classmethod
    def _error(cls, key: str, text: str) -> ParameterError:
        return field_error(cls.name, key, text)

    @classmethod
    def _convert(cls, key: str, value: Any, *, saved: bool) -> Any:
        return params.argument(cls.name, key, value, hints_of(cls)[key], saved=saved)

    def _encode(self, key: str, value: Any) -> Any:
        if isinstance(value, Config):
            return value.to_saved_form()
        if isinstance(value, enum.Enum):
            return self._encode(key, value.value)
        if isinstance(value, Path | np.dtype) and hints_of(type(self))[key] is not Any:
            return str(value)
        if isinstance(value, tuple):
            return [self._encode(key, item) for item in value]
        if isinstance(value, dict):
            return {name: self._encode(key, item) for name, item in value.items()}
        if isinstance(value, str | int | None) or (type(value) is float and math.isfinite(value)):
            return value
        advice = " Make it an op: subclass T.Operation and add @T.register." * callable(value)
        if isinstance(value, np.ndarray):
            advice = " Annotate the field as Sequence[float], which takes arrays too."
        raise FormatError(f"{self.name} cannot be saved: its {key} is {brief(value)}.{advice}")

    @classmethod
    def _decode(cls, saved: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(saved, Mapping):
            raise cls._error("", f"params must be an object; got {brief(saved)}")
        hints = hints_of(cls)
        for key in saved:
            if key not in hints:
                known = suggest(key, hints) or f" It takes: {', '.join(hints) or 'none'}."
                raise cls._error(str(key), f"unknown parameter {brief(key)}.{known}")
        for key in hints:
            if key not in saved and not _is_late(cls, key):
                raise cls._error(key, f"the parameter {key!r} is missing")
        return {key: cls._convert(key, value, saved=True) for key, value in saved.items()}

    def to_saved_form(self) -> Any:
        """Return the form in which this is nested in a file."""
        raise FormatError(f"a {self.name} cannot be saved as a parameter")


def parameters_of(config: Config) -> dict[str, Any]:
    """Return the value of each parameter, by name."""
    return {key: vars(config)[key] for key in hints_of(type(config))}


def with_parts(config: C, kinds: Any, change: Callable[[Any], Any]) -> C:
    """Return an unchecked copy, in which each field or item of these `kinds` has been changed."""

    def changed(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(changed, value))
        return change(value) if isinstance(value, kinds) else value

    twin = object.__new__(type(config))
    twin.__setstate__({key: changed(value) for key, value in config.__getstate__().items()})
    return twin


def call_text(config: Config, name: str) -> str:
    """Return a call of `name` as one would type it, with the defaults left out."""
    shown = (f"{key}={_typed(value)}" for key, value in _off_default(config).items())
    return f"{name}({', '.join(shown)})"


def typed_call(config: Config, name: str) -> Text:
    """Like `call_text`, with exact numbers, and ready to be broken into lines."""
    first = next(iter(hints_of(type(config))), None)
    arguments = [
        after("" if key == first and key in _UNNAMED else f"{key}=", _exact(value))
        for key, value in _off_default(config).items()
        if config.__dataclass_fields__[key].repr
    ]
    return Brackets(f"{name}(", arguments, ")")


def typed_form(config: Config) -> Text:
    """Return what `repr` gives, ready to be broken into lines unless its class writes its own."""
    is_plain = type(config).__repr__ is _show
    return typed_call(config, type(config).__qualname__) if is_plain else repr(config)


def _off_default(config: Config) -> dict[str, Any]:
    defaults = defaults_of(type(config))
    return {
        key: value
        for key, value in parameters_of(config).items()
        if hasattr(value, "shape") or value != defaults.get(key, ...)
    }


def _exact(value: Any) -> Text:
    if isinstance(value, Config):
        return typed_form(value)
    if isinstance(value, tuple):
        if any(isinstance(item, Config) for item in value):
            return Brackets("[", _shortened(value, _exact), "]")
        items = _shortened(value, _exact)
        text = Brackets("(", items, ",)" if len(items) == 1 else ")")
        return on_one_line(text) if all(isinstance(item, str) for item in items) else text
    if isinstance(value, dict):
        pairs = tuple(value.items())
        items = _shortened(pairs, lambda pair: after(f"{pair[0]!r}: ", _exact(pair[1])))
        return Brackets("{", items, "}")
    return value.__name__ if inspect.isroutine(value) else clipped(repr(value))


def _shortened(values: tuple[Any, ...], write: Callable[[Any], Text]) -> list[Text]:
    if len(values) <= _MOST_PRINTED or isinstance(values[0], Config):
        return list(map(write, values))
    return [*map(write, values[:_START_PRINTED]), f"... {len(values):,} in all"]


def field_error(name: str, key: str, text: str) -> ParameterError:
    """Return the error for the field `key` of the op, source or stage `name`."""
    error = ParameterError(f"{name}: {text}")
    error.place = key
    return error


def define(cls: type[C], name: str, *, plain: bool = True) -> type[C]:
    """Make `cls` a frozen dataclass, and enter it in its kind's registry under `name`.

    A `plain` one is compared and shown by its fields.
    """
    holder = cls.class_registry.get(name, cls)
    # Running a notebook cell again defines the same class anew, which is no clash.
    if (holder.__module__, holder.__qualname__) != (cls.__module__, cls.__qualname__):
        raise ParameterError(
            f"the name {name!r} is taken by {holder.__module__}.{holder.__qualname__}; "
            f"choose another, such as 'myproject.{cls.__name__}'"
        )
    if "name" in inspect.get_annotations(cls):
        raise ParameterError(f"{name}: a field cannot be called 'name'")
    if "__dataclass_fields__" not in cls.__dict__:
        # Having these three generated for each class would be a sixth of the time of an import.
        shared = {"__eq__": _equal, "__hash__": _hash, "__repr__": _show} if plain else {}
        for key, method in shared.items():
            setattr(cls, key, vars(cls).get(key) or method)
        is_generated = "__init__" not in vars(cls)
        cls = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        if is_generated and cls.__module__.startswith("pixelmill."):
            # As `hide_annotations` does, at no cost to the import. The class keeps them.
            cls.__init__.__annotations__ = {}
    cls.name = name
    cls.class_registry[name] = cls
    if cls.__module__.startswith("pixelmill."):
        pickle_as(name, cls)
    return cls


def _compared(config: Config) -> tuple[Any, ...]:
    return tuple(getattr(config, one.name) for one in dataclasses.fields(config) if one.compare)


def _equal(config: Config, other: Any) -> Any:
    return _compared(config) == _compared(other) if type(other) is type(config) else NotImplemented


def _hash(config: Config) -> int:
    return hash(_compared(config))


def _show(config: Config) -> str:
    return on_one_line(typed_call(config, type(config).__qualname__))


def write_node(config: Config, kind: str) -> dict[str, Any]:
    """Return `{kind: name, "params": {...}}`."""
    saved = config.to_json()
    if config.name not in config.class_registry:
        raise FormatError(
            f"{config.name} cannot be saved, as it is not registered. "
            f"Add @T.register('myproject.{config.name}') to its class."
        )
    return {kind: config.name, "params": saved}


def read_node(node: Any, kind: str, base: type[C], **given: Any) -> C:
    """Make what `write_node` wrote. Parameters left out take their defaults."""
    if not isinstance(node, dict) or not isinstance(node.get(kind), str):
        raise ParameterError(f'expected {{"{kind}": name, "params": {{...}}}}; got {brief(node)}')
    for key in node.keys() - {kind, "params"}:
        raise ParameterError(f'unexpected key {brief(key)}; parameters go inside "params"')
    name, saved = node[kind], node.get("params", {})
    if name not in base.class_registry:
        advice = (
            suggest(name, base.class_registry) or " If it is your own, import its module first."
        )
        if name == "Compose":
            advice = " In a file it is called 'Pipeline'."
        raise ParameterError(f"unknown {kind} {brief(name)}.{advice}")
    cls: type[C] = base.class_registry[name]
    try:
        if isinstance(saved, dict):
            saved = {**defaults_of(cls), **saved}
        return cls(**given, **cls._decode(saved)) if given else cls.from_json(saved)
    except DescriptionError as error:
        nest_place(error, "params")
        raise


def _typed(value: Any) -> str:
    if isinstance(value, Config):
        return call_text(value, value.name)
    if isinstance(value, tuple):
        return on_one_line(Brackets("[", _shortened(value, _typed), "]"))
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_typed(item)}' for key, item in value.items())}}}"
    if isinstance(value, float):
        return f"{value:g}"
    return getattr(value, "__name__", None) or clipped(repr(value))


def _per_class(function: Callable[[Any], dict[str, Any]]) -> Callable[[Any], dict[str, Any]]:
    return cache(function)


@_per_class
def hints_of(cls: type[Config]) -> dict[str, Any]:
    """Return the annotation of each parameter, by name."""
    try:
        hints = get_type_hints(cls, include_extras=True)
    except NameError:  # a user's annotation names something imported only for type checking
        hints = {}
    fields = [field for field in dataclasses.fields(cls) if field.metadata.get("parameter", True)]
    return {field.name: hints.get(field.name, Any) for field in fields if field.init}


@_per_class
def defaults_of(cls: type[Config]) -> dict[str, Any]:
    """Return the default of each parameter that has one, by name."""
    defaults = {}
    for field in dataclasses.fields(cls):
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
    return {key: value for key, value in defaults.items() if key in hints_of(cls)}


def _is_late(cls: type[Config], key: str) -> bool:
    return params.LATE in getattr(hints_of(cls)[key], "__metadata__", ())
