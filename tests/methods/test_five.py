import numpy as np
import pytest

from bsscli import UsageError, separate
from tests.support.simulated_rooms import RATE, compute_mean_snr, simulate_scene


def test_five_extracts_talker_from_stationary_noise():
    rng = np.random.default_rng(0)
    image, reference = simulate_scene(1, 3, seconds=3)
    noise = rng.normal(size=(len(image), 2)) @ rng.normal(size=(2, 3))
    mixture = image + noise * (image[:, 0].std() / noise[:, 0].std())
    result = separate(mixture, RATE, method="five", threads=1)
    assert compute_mean_snr(result.sources, reference) > compute_mean_snr(mixture[:, :1], reference) + 8
    assert np.array_equal(separate(mixture, RATE, threads=3, **result.options).sources, result.sources)


def test_five_refuses_two_sources():
    with pytest.raises(UsageError, match="one source, not 2"):
        separate(np.ones((RATE, 2)), RATE, method="five", sources=2)
