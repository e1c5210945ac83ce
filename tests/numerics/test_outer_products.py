"""Powers and covariances from packed outer products, compared with their definitions."""

import numpy as np
import pytest

from bsscli.numerics import outer_products
from bsscli.numerics.outer_products import NOISE_FLOOR, OutputPower, PackedOuterProducts, unpack_hermitian
from tests.support.synthetic_problems import draw_complex_normal


@pytest.mark.parametrize("is_cached", [True, False])
@pytest.mark.parametrize("channel_count", [1, 2, 5])
def test_packed_outer_products_give_power_and_weighted_covariances(channel_count, is_cached, monkeypatch):
    monkeypatch.setattr(outer_products, "MAX_CACHE_BYTES", 2**30 * is_cached)
    spectra, demixing = (
        draw_complex_normal(np.random.default_rng(0), 6, channel_count, 30),
        draw_complex_normal(np.random.default_rng(1), 6, 3, channel_count),
    )
    packed, weights = PackedOuterProducts(spectra), np.random.default_rng(2).random((3, 6, 30))
    power = np.abs(demixing @ spectra) ** 2 + NOISE_FLOOR * np.linalg.norm(demixing, axis=2, keepdims=True) ** 2
    np.testing.assert_allclose(OutputPower(packed, demixing).compute_block(slice(None)), power.swapaxes(0, 1))
    np.testing.assert_allclose(OutputPower(packed, demixing).compute_frame_power(), power.sum(axis=0))
    products = np.einsum("fit,fjt->ftij", spectra, spectra.conj()) + NOISE_FLOOR * np.eye(channel_count)
    for case_weights, subscripts in [(weights, "nft"), (weights[:, 0], "nt")]:
        expected = np.einsum(f"{subscripts},ftij->fnij", case_weights, products) / 30
        np.testing.assert_allclose(
            unpack_hermitian(packed.compute_weighted_covariances(case_weights, slice(None))), expected
        )
