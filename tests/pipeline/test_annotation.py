import pytest

from bsscli.config.options import Options
from bsscli.dsp.activity import Annotation, Turn
from bsscli.errors import InputError
from bsscli.pipeline.annotation import build_annotation

ROWS = [("alice", 4, 10.03), ("zoe", 0, 5), ("zoe", 7, 8)]


def test_build_annotation_orders_speakers_by_first_onset_and_clips_rounding():
    expected = Annotation(("zoe", "alice"), (Turn(0, 0, 5), Turn(1, 4, 10), Turn(0, 7, 8)))
    assert build_annotation(Options(rttm=ROWS, sources=2), 10) == expected


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rttm": [*ROWS, ("zoe", 9, 10.5)]}, "row 4, .* ends at 10.000 s"),
        ({"rttm": [(number, number / 2, 9) for number in range(17)]}, "row 17, .* limit is 16"),
        ({"rttm": ROWS, "sources": 1}, "--sources is 1, .* 2 speakers: .* row 1,"),
        ({"rttm": ROWS, "sources": 3}, "--sources is 3, .* 2 speakers"),
    ],
)
def test_build_annotation_names_the_conflicting_turn(keywords, message):
    with pytest.raises(InputError, match=message):
        build_annotation(Options(**keywords), 10)
