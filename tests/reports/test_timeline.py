import pytest

from bsscli.dsp.activity import Turn
from bsscli.reports import timeline
from bsscli.reports.rttm_writer import write_rttm


@pytest.mark.parametrize("turns", [[], [Turn(1, 0.5, 2), Turn(0, 1, 1.25)]])
def test_read_turns_inverts_write_rttm(tmp_path, turns):
    names = ["Anna B", "<NA>\N{LINE SEPARATOR}é"]
    write_rttm(tmp_path / "speakers.rttm", "my talk", names, turns)
    assert timeline.read_turns(tmp_path / "speakers.rttm", names) == turns


def test_compute_lanes_keeps_a_turn_shorter_than_a_column():
    turns = [Turn(0, 100.1, 100.2), Turn(1, 2000.1, 4000)]
    assert timeline.compute_lanes(turns, 3, 4000) == [[[100, 101]], [[2000, 4000]], []]


@pytest.mark.parametrize(
    ("seconds", "expected_last_label"), [(0.4, "0:00"), (12, "0:10"), (3600, "50:00"), (86400, "21:00:00")]
)
def test_compute_ticks_chooses_round_times(seconds, expected_last_label):
    ticks = timeline.compute_ticks(seconds)
    assert len(ticks) <= 10
    assert ticks[-1].label == expected_last_label


def test_format_time_carries_the_rounding():
    assert [timeline.format_time(seconds, 1) for seconds in (5.04, 59.96, 3599.99)] == ["0:05.0", "1:00.0", "1:00:00.0"]
