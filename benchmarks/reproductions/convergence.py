"""AuxIVA against natural-gradient IVA, GSS against fast-convergence ICA, and FDICA beside an adaptive beamformer.

None of these methods has a random initialization, so --starts changes nothing.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np

from benchmarks.reproductions import common
from bsscli.dsp.steering import build_doa_grid, compute_steering_vectors
from bsscli.methods.classical.beamformer import design_mvdr_beamformer
from bsscli.solvers.base import SolverDiagnostics
from bsscli.solvers.demixing.base import DemixingSolver

SPACING_METERS, DOA = 0.04, (-40, 20)
ROOM_OPTIONS = {"rt60": 0.3, "mic_spacing": SPACING_METERS, "doa": DOA}
STFT_OPTIONS = {"fft_size": 2048, "hop": 1024}
ITERATIONS = [0, 2, 5, 10, 20, 50, 100, 200, 500]
DIRECTIVITY_ITERATION_COUNT = 200
IVA_METHODS = {
    "AuxIVA, IP": {"method": "auxiva"},
    "AuxIVA, IP2": {"method": "auxiva", "update": "ip2"},
    "Natural gradient": {"method": "iva"},
}
GEOMETRIC_METHODS = {
    "GSS, true angles": {"method": "gss", "doa": DOA},
    "GSS, estimated angles": {"method": "gss"},
    "GSS with ICA's cost, true angles": {"method": "gss", "doa": DOA, "variant": "ica"},
    "Fast-convergence ICA": {"method": "fast-convergence-ica"},
    "The same, never switching": {"method": "fast-convergence-ica", "switching": False},
}
BAND_HZ = (500, 4000)
"""Below this band the array is nearly omnidirectional, and above it spatial aliasing sets in."""


@common.cache_on_disk
def track_convergence(
    scene: common.Scene, switching: bool = True, **options: Any
) -> tuple[list[float], SolverDiagnostics]:
    run = common.SolverRun(scene, **STFT_OPTIONS, **options)
    if not switching:
        run.solver.step = partial(DemixingSolver.step, run.solver)
    return run.measure_convergence_curve(ITERATIONS), run.solver.get_diagnostics()


def report_convergence(args: argparse.Namespace) -> None:
    figure, (left, right) = common.create_subplots(2)
    figure.set_figwidth(10)
    live_scenes = common.read_recorded_scenes(args, "live")
    lines = {
        name: np.mean([track_convergence(scene, **options)[0] for scene in live_scenes], 0)
        for name, options in IVA_METHODS.items()
    }
    common.draw_sweep(left, "iterations", ITERATIONS, lines, "Live recordings")

    room_scenes = [common.simulate_scene(scene, **ROOM_OPTIONS) for scene in live_scenes[::2]]
    runs = {
        name: [track_convergence(scene, mic_spacing=SPACING_METERS, **options) for scene in room_scenes]
        for name, options in GEOMETRIC_METHODS.items()
    }
    lines = {name: np.mean([curve for curve, _ in values], axis=0) for name, values in runs.items()}
    common.draw_sweep(right, "iterations", ITERATIONS, lines, "Simulated room")
    beamformed_fractions = np.mean(
        [diagnostics.beamformed_fractions for _, diagnostics in runs["Fast-convergence ICA"]], axis=0
    )
    steps = [1, *ITERATIONS[1:]]
    common.print_table(
        "Iteration", steps, {"Bins that take the beamformer": [f"{beamformed_fractions[k - 1]:.0%}" for k in steps]}
    )
    common.save_figure(figure, args, "convergence")


def report_directivity(args: argparse.Namespace) -> None:
    """Plot the directivity of FDICA, and of an MVDR beamformer with the true DOA and the interferer's covariance."""
    scene = common.read_recorded_scenes(args, "live")[0]
    run = common.SolverRun(
        common.simulate_scene(scene, **ROOM_OPTIONS),
        **STFT_OPTIONS,
        method="fdica",
        permutation="doa",
        mic_spacing=SPACING_METERS,
    )
    run.measure_convergence_curve([DIRECTIVITY_ITERATION_COUNT])
    frequencies, positions = run.stft.compute_frequencies(common.RATE), np.array([[0, 0, 0], [SPACING_METERS, 0, 0]])
    degrees, is_in_band = build_doa_grid(positions), (BAND_HZ[0] <= frequencies) & (frequencies <= BAND_HZ[1])
    target_steering = compute_steering_vectors(positions, frequencies, np.array(DOA))
    interference_spectra = [
        run.stft.compute_stft(image.T) for image in common.simulate_images(scene, **ROOM_OPTIONS)[::-1]
    ]
    mvdr_filters = np.hstack(
        [
            design_mvdr_beamformer(target_steering[:, :, [source]], spectra)
            for source, spectra in enumerate(interference_spectra)
        ]
    )

    figure, all_axes = common.create_subplots(2, rows=2)
    null_degrees = {}
    for row, (name, filters) in enumerate(
        {"FDICA": run.solver.build_filter().demixing, "Beamformer": mvdr_filters}.items()
    ):
        response = filters @ compute_steering_vectors(positions, frequencies, degrees)
        decibels = (
            20 * np.log10(np.abs(response / np.einsum("fsm,fms->fs", filters, target_steering)[:, :, None]))[is_in_band]
        )
        null_degrees[name] = degrees[decibels.argmin(axis=2)]
        for source, axes in enumerate(all_axes[2 * row : 2 * row + 2]):
            mesh = axes.pcolormesh(
                degrees, frequencies[is_in_band], decibels[:, source], vmin=-30, vmax=10, cmap="gray"
            )
            axes.axvline(DOA[1 - source], color="C1", linestyle="--")
            axes.set(title=f"{name}, passing {DOA[source]}°", xlabel="degrees", ylabel="Hz")
    figure.set_figheight(5)
    figure.colorbar(mesh, ax=all_axes, label="gain, dB")
    rows = {f"{name}: median null": np.median(values, axis=0) for name, values in null_degrees.items()}
    rows["Median gap between the two in a bin"] = np.median(
        np.abs(null_degrees["FDICA"] - null_degrees["Beamformer"]), axis=0
    )
    common.print_table("Degrees", [f"other source at {angle}°" for angle in DOA[::-1]], rows)
    common.save_figure(figure, args, "directivity")


def main() -> None:
    arguments = common.parse_arguments(__doc__, seed_count=1)
    report_directivity(arguments)
    report_convergence(arguments)


if __name__ == "__main__":
    main()
