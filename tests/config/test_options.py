"""Property tests of `Options`: validation, and round trips through the report and through text."""

import dataclasses
import json
import string

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bsscli.config.limits import MAX_SOURCES
from bsscli.config.option_types import Boolean, Choice, FilePath, FloatRange, Identifier, IntegerRange, UniqueList
from bsscli.config.options import DECLARATIONS, Options, format_flag
from bsscli.config.positions import MAX_SPACING_METERS, MIN_SPACING_METERS, MicrophonePositions, MicrophoneSpacing
from bsscli.config.rttm import RttmTurns
from bsscli.errors import UsageError
from tests.support.option_strategies import position_rows

EXCLUSIVE_PAIRS = [("fft_size", "window_ms"), ("mic_spacing", "mic_positions")]
FILE_OPTIONS = {"mic_positions", "rttm"}
"""A string for one of these is opened as a file."""


def build_value_strategy(option_type):
    """Return a strategy for valid values of `option_type`, in canonical form except for positions and turns."""
    match option_type:
        case Boolean():
            return st.booleans()
        case Choice(keywords):
            return st.sampled_from(keywords)
        case Identifier():
            return st.text(string.ascii_lowercase + "-", min_size=1)
        case FilePath():
            return st.text(min_size=1)
        case IntegerRange(minimum, maximum, keywords):
            return st.one_of(st.integers(minimum, maximum), *map(st.just, keywords))
        case FloatRange(minimum, maximum):
            return st.floats(minimum, maximum)
        case UniqueList(item_type):
            return st.lists(build_value_strategy(item_type), min_size=1, max_size=4, unique=True).map(tuple)
        case MicrophoneSpacing():
            return st.floats(MIN_SPACING_METERS, MAX_SPACING_METERS)
        case MicrophonePositions():
            return position_rows()
        case RttmTurns():
            return st.lists(st.tuples(st.text(), st.floats(0, 1), st.floats(2, 3)), min_size=1, max_size=3)
    raise NotImplementedError(f"Add a strategy for {option_type!r}.")


VALUE_STRATEGIES = {name: build_value_strategy(declaration.type) for name, declaration in DECLARATIONS.items()}


@st.composite
def option_keywords(draw):
    """Draw valid keyword arguments of `Options`."""
    omitted = {draw(st.sampled_from(pair)) for pair in EXCLUSIVE_PAIRS}
    strategies = {name: strategy for name, strategy in VALUE_STRATEGIES.items() if name not in omitted}
    keywords = draw(st.fixed_dictionaries({}, optional=strategies))
    if keywords.get("sources", "auto") != "auto" and keywords["sources"] > MAX_SOURCES:
        keywords["method"] = "fastica"
    return keywords | {"sync": True} if keywords.get("span") == "all" else keywords


def format_argument(value):
    """Return `value` as the command line passes it: a string, except for boolean flags."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return value if isinstance(value, bool) else str(value)


@given(option_keywords())
def test_options_round_trip_through_json_report(keywords):
    options = Options(**keywords)
    reported = json.loads(json.dumps(options.to_report_dict(), allow_nan=False))
    assert Options(**reported) == dataclasses.replace(options, threads=None)


@given(option_keywords())
def test_options_round_trip_through_command_line_text(keywords):
    keywords = {name: value for name, value in keywords.items() if name not in FILE_OPTIONS}
    options = Options(**{name: format_argument(value) for name, value in keywords.items()})
    expected = keywords | ({"ref_mic": None} if keywords.get("ref_mic") == "auto" else {})
    assert {name: getattr(options, name) for name in keywords} == expected


def test_options_treat_none_as_default():
    assert Options(**dict.fromkeys(DECLARATIONS)) == Options()


@pytest.mark.parametrize("pair", EXCLUSIVE_PAIRS)
@given(data=st.data())
def test_options_reject_mutually_exclusive_pair(pair, data):
    with pytest.raises(UsageError, match=" and ".join(map(format_flag, pair))):
        Options(**{name: data.draw(VALUE_STRATEGIES[name]) for name in pair})


scalars = st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


@given(scalars | st.lists(scalars | st.none(), max_size=3))
@example(10**400)
def test_options_canonicalize_arbitrary_value_or_name_its_flag(value):
    for name in sorted(DECLARATIONS.keys() - FILE_OPTIONS):
        try:
            options = Options(**{name: value})
        except UsageError as error:
            assert format_flag(name) in str(error)
        else:
            assert dataclasses.replace(options) == options
