"""Small double-precision problems drawn from the low-rank source model, for numerical tests of the solvers."""

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.stft import Stft
from bsscli.methods import registry
from bsscli.methods.problem import Problem

STFT = Stft(30, 10)


def draw_complex_normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def draw_low_rank_mixture(sources=2, channels=2, frames=200, seed=0):
    """Return the mixture spectra and the spectra of the source images at the first channel."""
    rng = np.random.default_rng(seed)
    variances = rng.gamma(1, size=(sources, STFT.bin_count, 2)) @ rng.gamma(0.5, size=(sources, 2, frames))
    signals = np.sqrt(variances).swapaxes(0, 1) * draw_complex_normal(rng, STFT.bin_count, sources, frames)
    mixing = draw_complex_normal(rng, STFT.bin_count, channels, sources)
    noise = 0.05 * draw_complex_normal(rng, STFT.bin_count, channels, frames)
    return mixing @ signals + noise, mixing[:, 0, :, None] * signals


def build_solver(method, sources=2, channels=2, plain=True, frames=200, given=None, **options):
    """Return the solver of `method` and its input spectra. `given` replaces the result of `draw_low_rank_mixture`."""
    spectra, references = given or draw_low_rank_mixture(sources, channels, frames)
    resolved_options = registry.apply_method_defaults(
        Options(sources=sources, plain=plain, **options), registry.get_method(method)
    )
    initial_estimate = None if plain or sources > channels else references
    positions = np.outer(range(channels), [0.05, 0, 0]) if resolved_options.mic_spacing else None
    problem = Problem(spectra, sources, resolved_options, STFT, 8000, initial_estimate, positions)
    declaration = registry.get_method(method)
    return declaration.build(declaration.apply_pca(problem)), spectra


def run_steps(solver, iterations):
    for _ in range(iterations):
        solver.step()
    return solver


def assert_cost_decreases(solver, iterations=15):
    costs = [solver.compute_cost()] + [run_steps(solver, 1).compute_cost() for _ in range(iterations)]
    assert np.diff(costs).max() <= 1e-9
    assert costs[-1] < costs[0] - 1e-3
