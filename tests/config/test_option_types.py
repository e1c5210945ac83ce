"""Property tests of the option value parsers."""

import math
import os
import string
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bsscli.config.option_types import Boolean, FilePath, FloatRange, Identifier, IntegerRange, UniqueList

CHANNEL_LIST = UniqueList(IntegerRange(1, 16))
channel_lists = st.lists(st.integers(1, 16), min_size=1, unique=True)


@given(st.integers(-(2**62), 2**62), st.integers(0, 1000), st.sampled_from([int, str, np.int64]))
def test_integer_range_accepts_closed_interval_only(minimum, width, convert):
    maximum = minimum + width
    option_type = IntegerRange(minimum, maximum)
    for number in (minimum, minimum + width // 2, maximum):
        parsed = option_type.parse(convert(number))
        assert (parsed, type(parsed)) == (number, int)
    for number in (minimum - 1, maximum + 1):
        with pytest.raises(ValueError):
            option_type.parse(convert(number))


@given(st.floats(0, 100), st.sampled_from([float, str]))
def test_integer_range_rejects_floats_instead_of_truncating(number, convert):
    with pytest.raises((TypeError, ValueError)):
        IntegerRange(0, 100).parse(convert(number))


@given(st.from_regex("[oO][wW][nN]", fullmatch=True))
def test_integer_range_accepts_only_its_keywords_in_any_case(keyword):
    assert IntegerRange(1, 8, ("own", "all")).parse(keyword) == "own"
    with pytest.raises(ValueError):
        IntegerRange(1, 8, ("auto",)).parse(keyword)


@given(st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=3).map(sorted), st.sampled_from([float, str]))
def test_float_range_accepts_closed_interval_only(sorted_numbers, convert):
    minimum, _, maximum = sorted_numbers
    option_type = FloatRange(minimum, maximum)
    assert [option_type.parse(convert(number)) for number in sorted_numbers] == sorted_numbers
    for number in (math.nextafter(minimum, -math.inf), math.nextafter(maximum, math.inf)):
        with pytest.raises(ValueError):
            option_type.parse(convert(number))


@pytest.mark.parametrize("value", [math.nan, math.inf, "-inf", "nan", "1e999"])
def test_float_range_rejects_nonfinite_values_even_if_unbounded(value):
    with pytest.raises(ValueError):
        FloatRange(-math.inf, math.inf).parse(value)


@given(st.booleans(), st.sampled_from([bool, int, np.bool]))
def test_boolean_returns_python_bool(value, convert):
    assert Boolean().parse(convert(value)) is value


@given(st.text() | st.integers(min_value=2))
@example("False")
def test_boolean_rejects_other_truthy_or_falsy_values(value):
    with pytest.raises(ValueError):
        Boolean().parse(value)


@given(st.text(string.ascii_lowercase + string.digits + "-"))
def test_identifier_is_case_insensitive(name):
    assert Identifier().parse(name.upper()) == Identifier().parse(name) == name


@given(st.text(st.characters(codec="utf-8", exclude_characters="/."), min_size=1))
def test_file_path_accepts_str_bytes_and_path(name):
    assert {FilePath().parse(value) for value in (name, os.fsencode(name), Path(name))} == {name}


@given(channel_lists, st.sampled_from([",", ", "]))
def test_unique_list_preserves_order_of_text_and_sequences(channels, separator):
    for value in (separator.join(map(str, channels)), channels, np.array(channels)):
        assert CHANNEL_LIST.parse(value) == tuple(channels)


@given(channel_lists, st.data())
def test_unique_list_rejects_duplicate_or_invalid_item(channels, data):
    # "07" duplicates 7 only after parsing.
    extra_item = data.draw(st.sampled_from([*(f"0{channel}" for channel in channels), "0", "17", ""]))
    with pytest.raises(ValueError):
        CHANNEL_LIST.parse(",".join(data.draw(st.permutations([*map(str, channels), extra_item]))))


@pytest.mark.parametrize("value", ["", []])
def test_unique_list_rejects_empty_list(value):
    with pytest.raises(ValueError):
        CHANNEL_LIST.parse(value)
