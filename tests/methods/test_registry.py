"""The registry, and the properties that every registered method has or declares."""

import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import bsscli.methods
from bsscli import UsageError, separate
from bsscli.methods.base import Method
from bsscli.methods.registry import ENTRY_POINTS, METHODS
from bsscli.numerics import parallel
from tests.support.audio_fixtures import load_report, read_audio_file, write_audio_file
from tests.support.simulated_conversations import simulate_conversation
from tests.support.simulated_podcasts import simulate_podcast
from tests.support.simulated_rooms import (
    RATE,
    SPACING,
    compute_mean_snr,
    get_scene_doas,
    match_sources,
    simulate_scene,
    synthesize_speech,
)

FOR_EACH_METHOD = pytest.mark.parametrize("name", ["auto", *METHODS])
MIN_SNR_GAIN_DB = {"beamformer": 1.5, "bssa": 0, "online-auxiva": 3, "soft-mask": 5, "idlma": 5}
"""For methods not designed for two talkers in a short clip, which have their own stricter tests. The default is 8."""


def parametrize_by_capability(capability):
    return pytest.mark.parametrize("name", [name for name, method in METHODS.items() if getattr(method, capability)])


def uses_turns(name):
    return name in METHODS and METHODS[name].uses_turns


def needs_close_microphones(name):
    return name in METHODS and METHODS[name].needs_close_microphones


def simulate_scene_for_method(name, source_count=2):
    if needs_close_microphones(name):
        podcast = simulate_podcast()
        return podcast.mixture, podcast.references
    if uses_turns(name):
        conversation = simulate_conversation(tuple(range(source_count)) * 2)
        return conversation.mixture, conversation.references
    if name in METHODS and METHODS[name].time_domain:
        dry = synthesize_speech(2, 3, np.random.default_rng(0)).T
        return dry @ [[1, 0.4], [0.8, 1]], dry * [1, 0.8]
    return simulate_scene(source_count, seconds=6 if name == "online-auxiva" else 3)


def build_options(name, sources=2, **overrides):
    geometry = {"mic_spacing": SPACING, "doa": get_scene_doas(sources)[: 1 if name == "bssa" else None]}
    return {"method": name, **(geometry if name in METHODS and METHODS[name].needs_geometry else {}), **overrides}


def build_iteration_limit(name, count):
    return {"iterations": count} if name not in METHODS or "iterations" in METHODS[name].defaults else {}


@pytest.mark.parametrize("name", ["auto", *(name for name in METHODS if name != "five")])  # five has one output
def test_method_separates_and_is_reproducible_across_thread_counts(name, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_VALUES", 40_000)
    mixture, references = simulate_scene_for_method(name)
    result = separate(mixture, RATE, **build_options(name, threads=1))
    unprocessed = mixture if needs_close_microphones(name) else mixture[:, [0, 0]]
    snr_gain = compute_mean_snr(result.sources, references) - compute_mean_snr(unprocessed, references)
    assert snr_gain > MIN_SNR_GAIN_DB.get(name, 8)
    assert np.array_equal(separate(mixture, RATE, threads=3, **result.options).sources, result.sources)


@FOR_EACH_METHOD
@pytest.mark.parametrize("plain", [False, True])
def test_method_handles_random_shape_level_rate_and_silence(name, plain):
    rng = np.random.default_rng([plain, *name.encode()])
    rate, channel_count = int(rng.choice([4000, 8000, 11_025, 22_050, 48_000])), int(rng.integers(2, 5))
    if name in ("mnmf", "t-mnmf", "ar-fastmnmf"):  # These are too slow at the higher rates.
        rate = min(rate, 8000)
    sample_count = int(rate * rng.uniform(0.6, 1.2))
    signals = (
        rng.laplace(size=(sample_count, channel_count))
        * np.repeat(rng.random((30, channel_count)) ** 3, sample_count, axis=0)[::30]
    )
    signals[: sample_count // 4] *= 0.3  # A quiet channel that happens to be stationary would count as dead.
    mixing = rng.normal(size=(channel_count, channel_count))
    if needs_close_microphones(name):
        signals, mixing = np.kron(np.eye(2), signals[:, :1]), np.eye(2) + 0.05 * mixing[:2, :2]
    audio = np.pad(signals @ mixing, ((rate // 2, rate), (0, 0)))
    audio *= 10 ** rng.uniform(-6, 6)
    options = build_options(name, sources=2, plain=plain, **build_iteration_limit(name, 8))
    if uses_turns(name):
        options["rttm"] = [("first", 0.4, 0.9), ("second", 0.8, 0.6 + sample_count / rate)]
    if plain and needs_close_microphones(name):
        with pytest.raises(UsageError, match="plain=True"):
            separate(audio, rate, sources=2, **options)
        return
    source_count = 1 if name == "five" else 2
    sources = separate(audio, rate, sources=source_count, **options).sources
    assert sources.shape == (len(audio), source_count)
    assert np.isfinite(sources).all()
    assert np.abs(sources[-rate // 8 :]).max() < 0.1 * np.abs(audio).max()
    if plain:  # The test across thread counts covers the default.
        assert separate(audio, rate, sources=source_count, **options).sources.tobytes() == sources.tobytes()


@parametrize_by_capability("monotone")
def test_monotone_method_decreases_cost(name):
    costs = separate(
        simulate_scene_for_method(name)[0], RATE, **build_options(name, plain=True, iterations=41)
    ).details["cost"]
    assert costs[-1] < costs[0]
    assert all(current < previous + 1e-4 for previous, current in pairwise(costs))


@pytest.mark.parametrize("name", ["auto", *(name for name, method in METHODS.items() if method.underdetermined)])
def test_underdetermined_method_separates_three_sources_from_two_channels(name):
    mixture, references = simulate_scene_for_method(name, source_count=3)
    sources = separate(mixture, RATE, method=name, sources=3, denoise=False if uses_turns(name) else None).sources
    assert compute_mean_snr(sources, references) - compute_mean_snr(mixture[:, [0, 0, 0]], references) > 5
    np.testing.assert_allclose(sources.sum(axis=1), mixture[:, 0] - mixture[:, 0].mean(), atol=1e-3)


@pytest.mark.parametrize("name", ["ilrma", "fastmnmf"])
def test_doa_orders_sources_of_blind_method(name):
    mixture, references = simulate_scene(seconds=3)
    for step in (1, -1):
        result = separate(mixture, RATE, method=name, mic_spacing=SPACING, doa=get_scene_doas(2)[::step])
        assert match_sources(result.sources, references)[0] == [0, 1][::step]


def test_registry_lists_every_declared_method_once():
    modules = [import_module(info.name) for info in pkgutil.walk_packages(bsscli.methods.__path__, "bsscli.methods.")]
    declared = {value.name for module in modules for value in vars(module).values() if isinstance(value, Method)}
    assert declared == set(METHODS)
    assert len(ENTRY_POINTS) == len(METHODS)


CAUCHY_IVA_MODULE = """
import numpy as np

from bsscli.methods.base import Method
from bsscli.source_models.base import SourceModel


class SphericalCauchyModel(SourceModel):
    def compute_weights(self, outputs, bins):
        return 2 / (1 + outputs.compute_all_bins().mean(axis=1))

    def compute_cost(self, outputs):
        power = outputs.compute_all_bins()
        return float(2 * power.shape[1] * np.log1p(power.mean(axis=1)).sum())


CAUCHY_IVA = Method(
    name="cauchy-iva",
    summary="IVA with a heavy-tailed density.",
    paper="None",
    build=lambda problem: problem.build_demixing_solver(SphericalCauchyModel()),
    defaults={"iterations": 20, "update": "ip"},
)
"""


def test_new_source_model_needs_one_file_and_one_registry_line(tmp_path):
    package = shutil.copytree(Path(bsscli.__file__).parent, tmp_path / "bsscli")
    (package / "methods/classical/cauchy_iva.py").write_text(CAUCHY_IVA_MODULE)
    registry_path, anchor = package / "methods/registry.py", "ENTRY_POINTS = (\n"
    new_line = '    "bsscli.methods.classical.cauchy_iva:CAUCHY_IVA",\n'
    registry_path.write_text(registry_path.read_text("utf-8").replace(anchor, anchor + new_line), "utf-8")
    mixture, references = simulate_scene(seconds=3)
    write_audio_file(tmp_path / "talk.wav", mixture)

    # `python -m` imports the copy, because the working directory is first on the module search path.
    arguments = "-m bsscli separate talk.wav --method cauchy-iva --plain --window-ms 64"
    subprocess.run([sys.executable, *arguments.split()], cwd=tmp_path, check=True)

    output_directory = tmp_path / "separated/talk"
    assert load_report(output_directory)["options"]["method"] == "cauchy-iva"
    sources = np.transpose([read_audio_file(output_directory / f"source_{number}.wav") for number in (1, 2)])
    assert compute_mean_snr(sources, references) - compute_mean_snr(mixture[:, [0, 0]], references) > 5
