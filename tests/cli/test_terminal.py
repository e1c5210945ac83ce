import io
import re

import pytest

from bsscli.cli.terminal import ProgressBar, RunProgress

STAGES = ["synchronizing", "reading", "reading", "checking", "analyzing", "estimating", "separating", "scoring"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_update_fraction_never_decreases_and_completes_only_in_the_last_stage():
    progress = RunProgress()
    fractions = [progress.update_fraction(stage, completed, 4) for stage in STAGES for completed in range(5)]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, pytest.approx(1))
    assert fractions[-2] < 0.999


def test_update_fraction_does_not_jump_after_early_stopping():
    progress = RunProgress()
    assert progress.update_fraction("estimating", 5, 100) == progress.update_fraction("separating", 0, 10) > 0


@pytest.mark.parametrize(("completed", "total", "expected"), [(1, 4, 0.25), (5, 4, 1), (0, 0, 1)])
def test_update_fraction_of_batch_is_the_fraction_of_files(completed, total, expected):
    assert RunProgress().update_fraction("files", completed, total) == expected


def test_progress_bar_continues_across_stages(monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with ProgressBar(quiet=False) as progress_bar:
        for stage in STAGES:
            for completed in range(3):
                progress_bar(stage, completed, 2)
    stages, percentages = zip(*re.findall(r"(\w+) +(\d+)%", terminal.getvalue()), strict=True)
    assert set(stages) == set(STAGES)
    assert sorted(percentages, key=int) == list(percentages)
    assert int(percentages[-1]) > 90
