import numpy as np
import pytest

from bsscli.numerics.outer_products import unpack_hermitian
from tests.support.synthetic_problems import assert_cost_decreases, build_solver, draw_low_rank_mixture, run_steps


def draw_correlated_mixture(bin_count, source_count=2):
    spectra, references = draw_low_rank_mixture(source_count, source_count)
    return (spectra + 0.6j * np.roll(spectra, 1, axis=0))[:bin_count], references[:bin_count]


@pytest.mark.parametrize(("bin_count", "source_count", "nu"), [(16, 2, None), (15, 3, None), (15, 2, 3), (1, 2, None)])
def test_step_decreases_cost(bin_count, source_count, nu):
    given = draw_correlated_mixture(bin_count, source_count)
    assert_cost_decreases(build_solver("ipsdta", source_count, source_count, given=given, nu=nu)[0])


def test_step_with_large_nu_equals_gaussian_step():
    student, gauss = (run_steps(build_solver("ipsdta", nu=nu)[0], 3) for nu in (1e9, None))
    np.testing.assert_allclose(student.demixing, gauss.demixing, atol=1e-5)


def test_step_with_one_occupied_bin_per_pair_equals_ilrma_step():
    given = draw_low_rank_mixture()
    given[0][1::2] = 0
    ipsdta, ilrma = (run_steps(build_solver(name, given=given)[0], 3) for name in ("ipsdta", "ilrma"))
    np.testing.assert_allclose(ipsdta.demixing[::2], ilrma.demixing[::2], atol=1e-4)


def test_update_bases_solves_riccati_equation():
    solver = run_steps(build_solver("ipsdta", given=draw_correlated_mixture(16))[0], 2)
    model, products = solver.model, solver.compute_products()
    previous, data = unpack_hermitian(model.bases.swapaxes(2, 3)), unpack_hermitian(products.swapaxes(2, 3))
    precision = np.linalg.inv(np.einsum("npkij,nkt->nptij", previous, model.activations))
    positive, negative = (
        np.einsum("nptij,nkt->npkij", part, model.activations) for part in (precision, precision @ data @ precision)
    )
    model.update_bases(products)
    updated = unpack_hermitian(model.bases.swapaxes(2, 3))
    np.testing.assert_allclose(updated @ positive @ updated, previous @ negative @ previous, atol=1e-7)
