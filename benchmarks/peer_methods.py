"""Compare the methods of `CASES` with ssspy or pyroomacoustics, under `--plain`, from the same start and STFT.

    python benchmarks/peer_methods.py quality MIXTURE.wav... [--cases NAME...]
    python benchmarks/peer_methods.py speed [--cases NAME...]

`quality` prints the mean final SDR; each mixture has a channel per source, and its references in MIXTURE.refs/. `speed`
prints the time per iteration on 30 s of 4 channels (trinicon: 2), and needs an idle machine. Both need the extra
`benchmarks`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import fast_bss_eval
import numpy as np
import soundfile
from measurement import measure_seconds
from pyroomacoustics.bss import trinicon
from speed import simulate_scene
from ssspy.bss.hva import HVA
from ssspy.bss.ilrma import GaussILRMA
from ssspy.bss.ipsdta import TIPSDTA, GaussIPSDTA
from ssspy.bss.iva import PDSIVA, AuxLaplaceIVA

from bsscli.config.options import Options
from bsscli.methods import registry
from bsscli.methods.problem import Problem
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.stft_selection import PLAIN_WINDOW_MS, build_stft_for_duration

BASIS_COUNT, NU = 2, 100
SPEED_SECONDS, SPEED_RATE = 30, 16_000


@dataclass(frozen=True)
class Case:
    options: dict[str, Any]
    iteration_count: int
    build_ssspy_peer: Callable[..., Any] | None = None
    """None for trinicon, whose peer is in pyroomacoustics."""


CASES = {
    f"{method}-{rule}": Case({"method": method, "update": rule}, count, partial(peer, spatial_algorithm=rule.upper()))
    for method, count, peer in [("auxiva", 30, AuxLaplaceIVA), ("ilrma", 50, partial(GaussILRMA, BASIS_COUNT))]
    for rule in ("iss2", "ipa")
} | {
    "ipsdta": Case({"method": "ipsdta"}, 30, partial(GaussIPSDTA, BASIS_COUNT)),
    "t-ipsdta": Case({"method": "ipsdta", "nu": NU}, 30, partial(TIPSDTA, BASIS_COUNT, dof=NU)),
    "pds-iva": Case({"method": "pds-iva"}, 200, PDSIVA),
    "hva": Case({"method": "hva"}, 200, HVA),
    "trinicon": Case({"method": "trinicon"}, 1),
}


def build_own_solver(case: Case, signals: np.ndarray, rate: int) -> tuple[Any, Problem]:
    method, stft = registry.get_method(case.options["method"]), build_stft_for_duration(PLAIN_WINDOW_MS, rate)
    options = registry.apply_method_defaults(Options(plain=True, **case.options), method)
    problem = method.apply_pca(Problem(stft.compute_stft(signals / signals.std()), len(signals), options, stft, rate))
    return method.build(problem), problem


def build_ssspy_peer(case: Case, solver: Any, problem: Problem) -> Any:
    """Return the peer, initialized with the whitened spectra, the filters and the NMF factors of the new `solver`."""
    spectra, start, options = problem.whitened.spectra.swapaxes(0, 1).astype(complex, order="C"), {}, {}
    if problem.options.method in ("pds-iva", "hva"):
        spectra /= np.sqrt(spectra.shape[2])
    elif problem.options.method == "ilrma":
        start = {"basis": solver.model.bases.astype(float), "activation": solver.model.activations.astype(float)}
    elif problem.options.method == "ipsdta":
        # Here, an odd last bin is a block of its own. In ssspy, it joins the last pair.
        source_count, pair_count = len(spectra), spectra.shape[1] // 2
        diagonals = solver.model.bases[:, :, :2].reshape(source_count, -1, BASIS_COUNT).swapaxes(1, 2)
        pairs, triple = diagonals[..., : 2 * pair_count - 2], diagonals[..., 2 * pair_count - 2 : -1]
        bases = tuple(
            part.reshape(source_count, BASIS_COUNT, -1, size, 1) * np.eye(size, dtype=complex)
            for part, size in [(pairs, 2), (triple, 3)]
        )
        start, options = (
            {"basis": bases, "activation": solver.model.activations.astype(float)},
            {"n_blocks": pair_count},
        )
    peer = case.build_ssspy_peer(record_loss=False, scale_restoration=False, **options)
    peer(spectra, n_iter=0, demix_filter=np.ascontiguousarray(solver.demixing), **start)
    return peer


def run_iterations(step: Callable[[], object], iteration_count: int) -> None:
    for _ in range(iteration_count):
        step()


def separate_with_both(case: Case, signals: np.ndarray, rate: int) -> list[np.ndarray]:
    """Return our outputs and the peer's, each with shape (sources, samples)."""
    solver, problem = build_own_solver(case, signals, rate)

    def synthesize(spatial_filter: Any) -> np.ndarray:
        images = spatial_filter.compute_images(problem.spectra, [0])[:, :, 0]
        return problem.stft.compute_istft(images, signals.shape[1]).astype(float)

    if case.build_ssspy_peer:
        peer = build_ssspy_peer(case, solver, problem)
        run_iterations(peer.update_once, case.iteration_count)
        demixing = peer.demix_filter
        if demixing is None:  # ISS2 and IPA update only the outputs
            demixing = peer.output.swapaxes(0, 1) @ np.linalg.pinv(peer.input.swapaxes(0, 1))
        peer_outputs = synthesize(problem.whitened.build_filter(demixing))
    else:
        delay = solver.tap_count // 2
        peer_outputs = trinicon(np.pad(signals, ((0, 0), (0, delay))), filter_length=solver.tap_count)[:, delay:]
    run_iterations(solver.step, case.iteration_count)
    return [synthesize(solver.build_filter()), peer_outputs]


def report_quality(name: str, paths: list[Path]) -> str:
    scores = []
    for path in paths:
        audio, rate = soundfile.read(path)
        references = np.array([soundfile.read(file)[0] for file in sorted(path.with_suffix(".refs").iterdir())])
        outputs = separate_with_both(CASES[name], audio.T, rate)
        scores.append([fast_bss_eval.sdr(references, sources).mean() for sources in outputs])
    return "{} | {:.1f} dB | {:.1f} dB".format(CASES[name].iteration_count, *np.mean(scores, axis=0))


def report_speed(name: str) -> str:
    case = CASES[name]
    signals = simulate_scene(SPEED_SECONDS, 4 if case.build_ssspy_peer else 2, SPEED_RATE)[0].T
    with use_threads(None):
        solver, problem = build_own_solver(case, signals, SPEED_RATE)
        peer = case.build_ssspy_peer and build_ssspy_peer(case, solver, problem)
        own_seconds = measure_seconds(solver.step, 10)
    peer_seconds = measure_seconds(peer.update_once if peer else partial(trinicon, signals), 2)
    return f"{own_seconds * 1e3:.1f} ms | {peer_seconds * 1e3:.0f} ms | {peer_seconds / own_seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["quality", "speed"])
    parser.add_argument("mixtures", nargs="*", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    if arguments.part == "quality" and not arguments.mixtures:
        parser.error("quality needs at least one mixture")
    print("| Case | Iterations | Ours | Peer |" if arguments.part == "quality" else "| Case | Ours | Peer | Speedup |")
    for name in arguments.cases:
        columns = report_quality(name, arguments.mixtures) if arguments.part == "quality" else report_speed(name)
        print(f"| `{name}` | {columns} |", flush=True)


if __name__ == "__main__":
    main()
