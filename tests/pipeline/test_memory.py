import pytest

from bsscli.config.options import Options
from bsscli.pipeline.memory import estimate_peak_bytes

RATE = 48_000


def estimate_bytes(seconds, channel_count, **options):
    return estimate_peak_bytes((seconds * RATE, channel_count), RATE, Options(**options))


@pytest.mark.parametrize(
    ("method", "seconds", "channel_count", "source_count"),
    [
        ("guided-cacgmm", 3600, 2, "auto"),
        ("bleed-wiener", 3600, 2, 2),
        ("full-rank", 60, 2, 4),
        ("ilrma-shared", 9, 8, 2),
    ],
)
def test_estimate_peak_bytes_under_auto_covers_selectable_methods(method, seconds, channel_count, source_count):
    auto_bytes, method_bytes, default_bytes = (
        estimate_bytes(seconds, channel_count, method=name, sources=source_count) for name in ("auto", method, "ilrma")
    )
    assert auto_bytes >= max(method_bytes, default_bytes)


def test_estimate_peak_bytes_of_conversation_grows_with_talkers_but_not_past_one_chunk():
    turns = [(f"speaker_{index}", index, index + 1) for index in range(8)]
    assert estimate_bytes(600, 2, rttm=turns) > estimate_bytes(600, 2, rttm=turns[:3])
    assert estimate_bytes(600, 2, rttm=turns) == estimate_bytes(36_000, 2, rttm=turns)
