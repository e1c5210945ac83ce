import importlib
from pathlib import Path

import pytest
import soundfile
from threadpoolctl import threadpool_limits

from tests.support.audio_fixtures import SAMPLE_DIRECTORY

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"
OPTIONAL_LIBRARIES = {"joblib", "mido", "nara_wpe", "pystoi", "sklearn", "ssspy"}
"""The scripts import these, and only the `benchmarks` extra installs them."""


@pytest.fixture(autouse=True, scope="module")
def single_thread():
    """On inputs this small, BLAS threads cost more CPU time than they save."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def import_script(monkeypatch):
    """Return a function that imports a script, given its path under benchmarks/, as its documented command would."""
    monkeypatch.delenv("BSS_REPRODUCTION_CACHE", raising=False)

    def import_script_module(relative_path):
        path = BENCHMARK_DIRECTORY / relative_path
        if path.parent.name == "reproductions":
            module_name = f"benchmarks.reproductions.{path.stem}"
        else:
            module_name = path.stem
            monkeypatch.syspath_prepend(path.parent)
        try:
            return importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if error.name not in OPTIONAL_LIBRARIES:
                raise
            pytest.skip(f"{relative_path} needs {error.name}, from the benchmarks extra")

    return import_script_module


@pytest.fixture
def corpus_directory(tmp_path):
    """A corpus whose only scene, in the group `live`, is the first two seconds of the two_talkers sample."""
    group_directory = tmp_path / "corpus/live"
    (group_directory / "two_talkers.refs").mkdir(parents=True)
    for relative_path in ["two_talkers.wav", "two_talkers.refs/source_1.wav", "two_talkers.refs/source_2.wav"]:
        audio, rate = soundfile.read(SAMPLE_DIRECTORY / relative_path)
        soundfile.write(group_directory / relative_path, audio[: 2 * rate], rate)
    return group_directory.parent
