import numpy as np
import pytest

from bsscli import BssError, load_filters, separate
from bsscli.pipeline import sensor_separation
from tests.support.audio_fixtures import load_report, read_audio_file, write_audio_file


def simulate_sensors(source_count, channel_count, sample_count=3000):
    """Return a mixture at the level of EEG in volts, and its sources."""
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(sample_count, source_count))
    return 1e-6 * sources @ rng.normal(size=(source_count, channel_count)), sources


def compute_min_correlation(outputs, sources):
    return np.abs(np.corrcoef(sources.T, outputs.T)[: sources.shape[1], sources.shape[1] :]).max(axis=1).min()


@pytest.mark.parametrize(
    ("source_count", "channel_count", "rate", "options"),
    [
        (20, 20, 250, {"method": "fastica"}),
        (3, 3, 0.5, {"method": "infomax"}),
        (3, 3, 10**7, {"method": "fastica", "plain": True}),
        (4, 256, 600.615, {"method": "infomax", "ref_mic": 2}),
    ],
)
def test_separate_finds_sensor_sources_up_to_the_rank(source_count, channel_count, rate, options, tmp_path):
    mixture, sources = simulate_sensors(source_count, channel_count)
    result = separate(mixture, rate, **options)
    assert (result.sources.shape, result.warnings, result.turns) == (sources.shape, [], [])
    assert compute_min_correlation(result.sources, sources) > 0.97
    assert np.array_equal(separate(mixture, rate, **result.options).sources, result.sources)
    result.filters.save(tmp_path / "filters.npz")
    assert np.allclose(load_filters(tmp_path / "filters.npz").apply(mixture, rate), result.sources, atol=1e-10)


def test_separate_sensors_from_excerpt_without_constant_channel(monkeypatch):
    monkeypatch.setattr(sensor_separation, "MAX_EXCERPT_VALUES", 6000)
    mixture, sources = simulate_sensors(2, 2)
    result = separate(np.insert(mixture, 0, 5.0, axis=1), 100, method="fastica", ref_mic=3)
    assert result.warnings == ["Channel 1 is constant, so it was excluded."]
    assert compute_min_correlation(result.sources, sources) > 0.99
    assert np.allclose(result.sources.sum(axis=1), mixture[:, 1] - mixture[:, 1].mean(), atol=1e-10)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 257), {"method": "fastica"}, "257 channels exceed the limit of 256"),
        ((2, 17), {}, "limit of 16.*fastica and infomax accept"),
        ((2, 4), {"method": "fastica", "sources": 3}, "3 sources in 2 linearly independent"),
        ((2, 2), {"method": "ilrma", "sources": 17}, "sources must be from 1 to 16"),
        ((2, 2, 50), {"method": "fastica"}, "too short"),
    ],
)
def test_separate_rejects_sensors_past_a_limit(shape, options, message):
    with pytest.raises(BssError, match=message):
        separate(simulate_sensors(*shape)[0], 250, **options)


def test_separate_command_writes_sensor_sources(bss):
    mixture, sources = simulate_sensors(3, 20)
    write_audio_file("eeg.wav", mixture, "FLOAT", rate=250)
    bss("separate eeg.wav -m fastica --save-filters")
    bss("apply separated/eeg/filters.npz eeg.wav -o applied")
    assert load_report("separated/eeg")["analysis"]["layout"] == "sensors"
    outputs = np.column_stack([read_audio_file(f"applied/eeg/source_{number}.wav") for number in (1, 2, 3)])
    assert compute_min_correlation(outputs, sources) > 0.99
