import csv
import re
from pathlib import Path

import numpy as np
import pytest

import bsscli
from bsscli.jobs.comparison import Comparison, MethodStatistics
from tests.support.audio_fixtures import RATE, read_audio_file, write_mixture

COMPARE_COMMAND = "compare -m auxiva -m ILRMA --plain --iterations 4 --fft-size 256 --csv ranks.csv"


def read_ranking():
    with Path("ranks.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_compare_ranks_methods_by_statistics_of_their_runs(bss, talk):
    assert "SDR improvement" in bss(f"{COMPARE_COMMAND} talk.wav --seeds 2 --bases 3").stdout
    references = [read_audio_file(f"talk.refs/{number}.wav") for number in (1, 2)]

    def measure_sdr_improvement(**options):
        result = bsscli.separate(
            read_audio_file(talk), RATE, reference=references, plain=True, iterations=4, fft_size=256, **options
        )
        return np.mean([score.sdr_improvement for score in result.scores])

    expected = {
        "auxiva": [measure_sdr_improvement(method="auxiva")] * 2,
        "ilrma": [measure_sdr_improvement(method="ilrma", bases=3, seed=seed) for seed in (0, 1)],
    }
    assert [row["method"] for row in read_ranking()] == sorted(expected, key=lambda method: -np.mean(expected[method]))
    for row in read_ranking():
        improvements = expected[row["method"]]
        actual = [float(row[name]) for name in ("mean", "spread", "seed_spread", "worst")]
        standard_deviation = np.std(improvements, ddof=1)
        assert actual == pytest.approx(
            [np.mean(improvements), standard_deviation, standard_deviation, min(improvements)], abs=0.003
        )


def test_write_csv_has_documented_header_and_column_values(tmp_path):
    statistics = MethodStatistics(
        method="ilrma",
        mean=9.5,
        standard_deviation=2.5,
        seed_standard_deviation=0.5,
        minimum=6.5,
        mean_seconds=1.5,
        failure_count=3,
        mean_by_recording={"talk.wav": 9.5},
    )
    Comparison([statistics], False, ["talk.wav"], 2, []).write_csv(tmp_path / "ranks.csv")
    assert list(csv.reader((tmp_path / "ranks.csv").read_text("utf-8-sig").splitlines())) == [
        ["rank", "method", "mean", "spread", "seed_spread", "worst", "seconds", "failed", "measure"],
        ["1", "ilrma", "9.5", "2.5", "0.5", "6.5", "1.5", "3", "sdr_improvement"],
    ]


def test_compare_without_references_ranks_by_blind_score(bss):
    write_mixture("<b>.wav")
    Path("bad.wav").touch()
    result = bss(f"{COMPARE_COMMAND} <b>.wav bad.wav --seeds 1 --html ranks.html", status=1)
    assert "blind score" in result.stdout
    assert "SDR" not in result.stdout
    assert "bad.wav is empty" in result.stderr
    assert all(row["measure"] == "blind_score" and row["mean"] and row["failed"] == "1" for row in read_ranking())
    assert "&lt;b&gt;.wav" in Path("ranks.html").read_text()


@pytest.mark.parametrize(
    ("options", "expected_pattern"),
    [
        ("talk.wav --bases 2", "None of these methods has --bases"),
        ("talk.wav --html talk.wav", "--html .* would replace 'talk.wav'"),
        ("talk.wav -m nonesuch", "method 'nonesuch'"),
        ("-", "needs files, not a pipe"),
    ],
)
def test_compare_usage_error_names_cause(bss, talk, options, expected_pattern):
    error = bss(f"compare -m auxiva {options}", status=2).stderr
    assert re.search(expected_pattern, error), error
