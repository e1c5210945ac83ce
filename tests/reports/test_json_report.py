import pytest

from bsscli.reports.json_report import format_findings

ANALYSIS = {"channel_count": 2, "source_count": 4, "count_origin": "estimated", "estimated_count": 4}
ANALYSIS |= {"layout": "array", "turn_taking": True, "noise_db": -20}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "4 talkers and background noise, on a 2-microphone array (count estimated)"),
        ({"source_count": 2, "noise_db": -50}, "4 talkers, on a 2-microphone array (count estimated)"),
        ({"layout": "close", "noise_db": None}, "4 talkers, on 2 close microphones"),
        ({"turn_taking": False, "noise_db": None, "channel_count": 8}, "4 sources, on an 8-microphone array"),
        (
            {"source_count": 1, "estimated_count": None, "count_origin": "given"},
            "1 source and background noise, on a 2-microphone array (count given)",
        ),
    ],
)
def test_format_findings_describes_the_analysis(changes, expected):
    assert format_findings({"method": "ilrma", "analysis": ANALYSIS | changes}).startswith(expected)


@pytest.mark.parametrize("method", ["fastica", "infomax"])
def test_format_findings_of_sensor_method_counts_channels(method):
    analysis = ANALYSIS | {"channel_count": 4, "turn_taking": False, "noise_db": None}
    assert format_findings({"method": method, "analysis": analysis}) == "4 sources, on 4 channels (count estimated)"
