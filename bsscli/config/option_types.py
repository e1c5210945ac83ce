"""Option value types. Each parses both command-line strings and Python values."""

import math
import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol


class OptionType(Protocol):
    @property
    def expected(self) -> str:
        """A description of the valid values, which completes the message "must be ..."."""

    def parse(self, value: Any) -> Any:
        """Return `value` in canonical form. Raise ValueError or TypeError if it is invalid."""


@dataclass(frozen=True)
class Boolean:
    expected = "True or False"

    def parse(self, value: Any) -> bool:
        if value not in (True, False):
            raise ValueError
        return bool(value)


@dataclass(frozen=True)
class Identifier:
    """A case-insensitive name, which the method validates and interprets."""

    expected = "a name"

    def parse(self, value: Any) -> str:
        return str.lower(value)


@dataclass(frozen=True)
class Choice:
    """One of `keywords`, in any letter case."""

    keywords: tuple[str, ...]

    @property
    def expected(self) -> str:
        return " or ".join(self.keywords)

    def parse(self, value: Any) -> str:
        return self.keywords[self.keywords.index(str.lower(value))]


@dataclass(frozen=True)
class FilePath:
    expected = "the path of a file"

    def parse(self, value: Any) -> str:
        return os.fsdecode(value)


@dataclass(frozen=True)
class IntegerRange:
    """An integer in a closed interval, or one of `keywords`."""

    minimum: int
    maximum: int
    keywords: tuple[str, ...] = ()

    @property
    def expected(self) -> str:
        return ", or ".join([f"a whole number from {self.minimum} to {self.maximum}", *self.keywords])

    def parse(self, value: Any) -> int | str:
        if isinstance(value, str) and value.lower() in self.keywords:
            return value.lower()
        number = int(value) if isinstance(value, str) else operator.index(value)
        if not self.minimum <= number <= self.maximum:
            raise ValueError
        return number


@dataclass(frozen=True)
class FloatRange:
    """A finite number in a closed interval."""

    minimum: float
    maximum: float

    @property
    def expected(self) -> str:
        return f"a number from {self.minimum:g} to {self.maximum:g}"

    def parse(self, value: Any) -> float:
        number = float(value)
        if not (math.isfinite(number) and self.minimum <= number <= self.maximum):
            raise ValueError
        return number


@dataclass(frozen=True)
class UniqueList:
    """A non-empty comma-separated list or Python sequence without duplicates."""

    item_type: OptionType

    @property
    def expected(self) -> str:
        return f"a comma-separated list of different values, each {self.item_type.expected}"

    def parse(self, value: str | Iterable[Any]) -> tuple[Any, ...]:
        items = tuple(map(self.item_type.parse, value.split(",") if isinstance(value, str) else value))
        if not items or len(set(items)) < len(items):
            raise ValueError
        return items


@dataclass(frozen=True)
class CommaSeparatedList:
    """An option type for values such as `5,4,2.7`. A `length` of None accepts any number of items."""

    item_type: OptionType
    length: int | None = None

    @property
    def expected(self) -> str:
        return f"{self.length or 'one or more'} comma-separated values, each {self.item_type.expected}"

    def parse(self, value: str) -> tuple[Any, ...]:
        items = tuple(map(self.item_type.parse, value.split(",")))
        if self.length not in (None, len(items)):
            raise ValueError
        return items


class SemicolonSeparatedRows(CommaSeparatedList):
    """An option type for matrices such as `1,0.6;0.5,1`. `length` applies to each row."""

    @property
    def expected(self) -> str:
        return f"semicolon-separated rows of {super().expected}"

    def parse(self, value: str) -> tuple[Any, ...]:
        return tuple(map(super().parse, value.split(";")))
