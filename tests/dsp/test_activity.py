"""Conversions between turns and boolean activity."""

import numpy as np
import pytest

from bsscli.dsp.activity import Turn, crop_turns, extract_turns, find_runs, rasterize_turns


def parse_activity(*rows):
    return np.array([[digit == "1" for digit in row] for row in rows], bool)


@pytest.mark.parametrize(
    ("mask", "max_gap", "expected"),
    [
        ("", 0, []),
        ("000", 5, []),
        ("111", 0, [[0, 3]]),
        ("1011001", 0, [[0, 1], [2, 4], [6, 7]]),
        ("1011001", 1, [[0, 4], [6, 7]]),
        ("010110010", 2, [[1, 8]]),
    ],
)
def test_find_runs_joins_only_short_inner_gaps(mask, max_gap, expected):
    assert find_runs(parse_activity(mask)[0], max_gap).tolist() == expected


@pytest.mark.parametrize(
    ("margin", "expected"), [(0, ["011000", "000000", "000111"]), (1, ["111100", "000000", "001111"])]
)
def test_rasterize_turns_marks_half_open_intervals(margin, expected):
    turns = [Turn(2, 2.5, 9), Turn(0, 1, 3), Turn(0, 1.5, 2)]
    assert np.array_equal(rasterize_turns(turns, 3, np.arange(6), margin), parse_activity(*expected))


def test_extract_turns_bridges_pauses_and_drops_short_turns():
    turns = extract_turns(parse_activity("0001010010", "1100000011"), step=0.5, max_pause=0.5, min_duration=1)
    assert turns == [Turn(1, 0, 1), Turn(0, 1.5, 3), Turn(1, 4, 5)]


def test_crop_turns_shifts_overlapping_turns_and_drops_adjacent_ones():
    turns = [Turn(0, 0, 2), Turn(1, 1, 3), Turn(2, 0, 9), Turn(0, 4, 6), Turn(1, 5, 7)]
    assert crop_turns(turns, 2, 5) == [Turn(1, 0, 1), Turn(2, 0, 3), Turn(0, 2, 3)]
