"""FDICA, IVA and ILRMA on artificial spectrograms, against their rank and the spread of their directions.

It reads nothing from the corpus. Each seed is a new draw of the data.
"""

from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import poch

from benchmarks.reproductions import common
from bsscli.dsp.steering import SPEED_OF_SOUND
from bsscli.dsp.stft import Stft
from bsscli.numerics.linalg import compute_power

STFT, FRAME_COUNT, SPACING_METERS, KURTOSIS, ITERATION_COUNT = Stft(512, 256), 257, 0.04, 50, 200
DEFAULT_PARAMETERS = {"rank": 4, "variance": 0.05, "angle": 30}
SWEEPS = {
    "rank": ("rank of the sources", [1, 2, 4, 8, 16]),
    "variance": ("variance of direction, rad²", [0, 0.01, 0.05, 0.1, 0.2]),
    "angle": ("degrees between the sources", [10, 20, 30, 60, 90]),
}
IS_GAUSSIAN_BY_MODEL = {"Low-rank power": False, "Low-rank variance": True}
"""The paper fixes the power of every time-frequency bin. In ILRMA's model, a bin is Gaussian with that variance."""
METHODS = {
    "FDICA": {"method": "fdica", "permutation": "doa", "mic_spacing": SPACING_METERS},
    "IVA": {"method": "auxiva"},
    "ILRMA": {"method": "ilrma"},
}


def compute_kurtosis(shape: float, rank: int) -> float:
    """Return μ₄ / μ₂², in raw moments, of a sum of `rank` products of two gamma variables."""
    m1, m2, m3, m4 = poch(shape, [1, 2, 3, 4]) ** 2
    singles, pairs, triples, quadruples = np.cumprod(rank - np.arange(4))
    fourth_moment = singles * m4 + pairs * (4 * m3 * m1 + 3 * m2**2) + 6 * triples * m2 * m1**2 + quadruples * m1**4
    return fourth_moment / (singles * m2 + pairs * m1**2) ** 2


def draw_mixture(
    seed: int, is_gaussian: bool, rank: int, variance: float, angle: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mixture and the source images at the first microphone, both of shape (bins, 2, frames)."""
    rng, shape = np.random.default_rng(seed), brentq(lambda shape: compute_kurtosis(shape, rank) - KURTOSIS, 0.01, 10)
    power = rng.gamma(shape, size=(2, STFT.bin_count, rank)) @ rng.gamma(shape, size=(2, rank, FRAME_COUNT))
    if is_gaussian:
        power *= rng.exponential(size=power.shape)
    sources = (np.sqrt(power / power.mean()) * np.exp(2j * np.pi * rng.random(power.shape))).swapaxes(0, 1)
    directions = rng.normal(np.radians([-angle / 2, angle / 2]), variance**0.5, (STFT.bin_count, 1, 2))
    advance_seconds = np.array([[0], [SPACING_METERS]]) * np.sin(directions) / SPEED_OF_SOUND
    mixing = np.exp(2j * np.pi * STFT.compute_frequencies(common.RATE)[:, None, None] * advance_seconds)
    return (mixing @ sources).astype(np.complex64), sources


def compute_spectral_sdr(estimates: np.ndarray, sources: np.ndarray) -> float:
    """Return the mean SDR in the STFT domain, as the spectra are inconsistent. Skip 0 Hz, where mixing is singular."""
    error_energy = compute_power(estimates - sources)[1:].sum((0, 2))
    return float(np.mean(10 * np.log10(compute_power(sources[1:]).sum((0, 2)) / error_energy)))


@common.cache_on_disk
def measure_sdr_improvement(
    options: dict, seed: int, is_gaussian: bool, rank: int, variance: float, angle: float
) -> float:
    mixture, sources = draw_mixture(seed, is_gaussian, rank, variance, angle)
    method_options = common.select_options(options["method"], options | {"bases": rank, "seed": seed + 1})
    solver = common.build_solver(mixture, STFT, **method_options)
    for _ in range(ITERATION_COUNT):
        solver.step()
    images = solver.build_filter().compute_images(mixture, [0])[:, :, 0]
    return max(
        compute_spectral_sdr(images, sources), compute_spectral_sdr(images[:, ::-1], sources)
    ) - compute_spectral_sdr(mixture[:, :1], sources)


def main() -> None:
    args = common.parse_arguments(__doc__, seed_count=8, needs_corpus=False)

    def measure_mean_improvement(options: dict, is_gaussian: bool, overrides: dict) -> float:
        return np.mean(
            [
                measure_sdr_improvement(options, seed, is_gaussian, **DEFAULT_PARAMETERS | overrides)
                for seed in range(args.starts)
            ]
        )

    figure, all_axes = common.create_subplots(len(SWEEPS), rows=len(IS_GAUSSIAN_BY_MODEL))
    for axes, (title, parameter) in zip(all_axes, product(IS_GAUSSIAN_BY_MODEL, SWEEPS), strict=True):
        label, values = SWEEPS[parameter]
        lines = {
            name: [
                measure_mean_improvement(options, IS_GAUSSIAN_BY_MODEL[title], {parameter: value}) for value in values
            ]
            for name, options in METHODS.items()
        }
        common.draw_sweep(axes, label, values, lines, title)
    for title, is_gaussian in IS_GAUSSIAN_BY_MODEL.items():
        power = compute_power(draw_mixture(0, is_gaussian, **DEFAULT_PARAMETERS)[1])
        bin_kurtosis = np.median(np.mean(power**2, axis=2) / np.mean(power, axis=2) ** 2)
        print(f"{title}: the median kurtosis within a bin is {bin_kurtosis:.1f}; a Gaussian's is 2.")
    common.save_figure(figure, args, "artificial")


if __name__ == "__main__":
    main()
