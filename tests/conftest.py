import os
import shlex

import hypothesis
import pytest
from click.testing import CliRunner

from bsscli.cli.main import bss as command_group
lazy from tests.support.audio_fixtures import write_mixture

# The workers already occupy the cores, and idle BLAS and OpenMP threads spin. NumPy is imported only after this.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

# Every run draws the same examples, and none fails because the machine is busy.
hypothesis.settings.register_profile(
    "deterministic",
    derandomize=True,
    database=None,
    max_examples=50,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("deterministic")


@pytest.fixture
def bss(tmp_path, monkeypatch):
    """Return a function that runs a command line in this process, in `tmp_path`, and asserts its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BSS_DEBUG", "1")

    def run_command(command_line, *extra_arguments, status=0, stdin=None):
        arguments = [*shlex.split(command_line), *map(str, extra_arguments)]
        result = CliRunner().invoke(command_group, arguments, stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_command


@pytest.fixture
def talk(bss):
    """Write talk.wav and its references to the working directory of `bss`."""
    return write_mixture("talk.wav", references=True)
