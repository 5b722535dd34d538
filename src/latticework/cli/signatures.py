"""A function's signature as a click command.

Typer does this too, but imports pydantic, which takes a sixth of the time that a short clip may.
"""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

_REQUIRED = inspect.Parameter.empty
# Such fields may hold loaded objects too, but not on a command line.
_BY_ROLE = {"file": {"type": Path, "metavar": "FILE"}, "model": {"type": str, "metavar": "ID|DIR"}}


class Option:
    """For `Annotated`. It takes the arguments of `click.Option`, and `min` and `max`.

    A `type` stands in for the annotation's, and a `callback` gets the value alone.
    """

    def __init__(self, *flags: str, **shown: Any) -> None:
        self.flags, self.shown = flags, shown


class Argument(Option):
    """A positional parameter."""


def field_option(field: Field[Any]) -> Option:
    """The option that a dataclass field's metadata asks for."""
    shown = dict(field.metadata)
    return Option(**_BY_ROLE.get(shown.pop("role", ""), {}) | shown)


def command(function: Callable[..., None]) -> click.Command:
    """Each parameter is `Annotated`, or else is a dataclass, whose fields become options."""
    parameters: list[click.Parameter] = []
    classes: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if is_dataclass(kind := parameter.annotation):
            classes[name] = kind
            parameters += [
                _parameter(each.name, each.default, each.type, field_option(each)) for each in fields(kind)
            ]
        else:
            parameters.append(_parameter(name, parameter.default, *get_args(kind)))

    def run(**given: Any) -> None:
        for name, kind in classes.items():
            given[name] = kind(**{each.name: given.pop(each.name) for each in fields(kind)})
        function(**given)

    about = inspect.getdoc(function)
    return click.Command(function.__name__, None, run, parameters, about, no_args_is_help=True)


def _parameter(name: str, default: Any, kind: Any, option: Option) -> click.Parameter:
    shown = option.shown | ({"required": True} if default is _REQUIRED else {"default": default})
    if get_origin(kind := shown.get("type", kind)) in (Union, UnionType):
        [kind] = set(get_args(kind)) - {NoneType}
    if get_origin(kind) is list:
        [kind], shown["nargs"], shown["callback"] = get_args(kind), -1, list
    check: Any = shown.get("callback")
    if check:
        shown["callback"] = lambda context, parameter, value: check(value)
    shown["type"] = _type(kind, shown.pop("min", None), shown.pop("max", None))
    if isinstance(option, Argument):
        return click.Argument([name], **shown)
    flags = option.flags or [f"--{name.replace('_', '-')}"]
    return click.Option([*flags, name], is_flag=kind is bool or None, show_default=bool(default), **shown)


def _type(kind: Any, lowest: float | None, highest: float | None) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    if (lowest, highest) != (None, None):
        return (click.IntRange if kind is int else click.FloatRange)(lowest, highest)  # type: ignore[arg-type]
    return click.Path(readable=False, path_type=Path) if kind is Path else kind
