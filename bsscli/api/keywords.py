"""The options as Python keywords: their signatures and documentation, derived from `Options`, and their parsing."""

import inspect
import textwrap
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any, Concatenate, get_args, get_origin

from bsscli.api.messages import rename_flags
from bsscli.config.options import DECLARATIONS, Options, Parsed
from bsscli.errors import UsageError


def copy_signature[**P, R](
    template: Callable[P, Options], option_names: Collection[str] = DECLARATIONS
) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """Give a function that takes `**options` the parameters of `template`, a dataclass that extends `Options`.

    Type checkers read them from this annotation; interactive shells read `__signature__`, which has only
    `option_names`. The description of those options is appended to the docstring.
    """

    def decorate(function: Callable[..., R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        own_parameters = [param for param in signature.parameters.values() if param.kind != param.VAR_KEYWORD]
        option_parameters = [
            param.replace(annotation=get_args(param.annotation)[0]) if get_origin(param.annotation) is Parsed else param
            for param in inspect.signature(Options).parameters.values()
            if param.name in option_names and param.name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=own_parameters + option_parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(
            [inspect.getdoc(function) or "", "", "Options:", *map(_describe_option, option_parameters)]
        )
        return function

    return decorate


def copy_method_signature[**P](
    template: Callable[P, Options], option_names: Collection[str]
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """Like `copy_signature`, for an `__init__` method."""
    return copy_signature(template, option_names)


def _describe_option(parameter: inspect.Parameter) -> str:
    declaration = DECLARATIONS[parameter.name]
    default = "the method's" if declaration.per_method else repr(parameter.default)
    expected = declaration.type.expected.replace("comma-separated ", "")
    text = f"{parameter.name}: {rename_flags(declaration.help)} It is {expected}. Default: {default}."
    return textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)


def parse_options(keywords: dict[str, Any]) -> Options:
    for name in keywords:
        if name not in DECLARATIONS:
            close_matches = get_close_matches(name, DECLARATIONS, n=1)
            hint = (
                f"Did you mean {close_matches[0]!r}?"
                if close_matches
                else f"The options are {', '.join(DECLARATIONS)}."
            )
            raise UsageError(f"There is no option {name!r}. {hint}")
    return Options(**keywords)
