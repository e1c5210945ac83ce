"""Time every method and command, and the fastest peer implementation of each. Print the tables of docs/speed.md.

    python benchmarks/speed.py iterations|settings|shapes|memory|limits|methods|commands [METHOD...]

Needs the extra `benchmarks`, and an idle machine.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import fast_bss_eval
import numpy as np
import soundfile as sf
from measurement import measure_bss_command, measure_python, measure_seconds
from peers import BASIS_COUNT, PEERS, build_pyroomacoustics_peer
from scipy.signal import fftconvolve
from threadpoolctl import threadpool_limits

import bsscli
from bsscli.methods.registry import METHODS
from bsscli.pipeline.stft_selection import build_stft_for_duration
from bsscli.solvers.demixing.instantaneous import InstantaneousSolver

Shape = tuple[int, int, int]
"""The duration in seconds, the channel count and the sample rate."""
SMALL_SHAPE, LARGE_SHAPE = (3, 2, 16_000), (10, 4, 48_000)
SHAPES = [SMALL_SHAPE, (60, 2, 48_000), LARGE_SHAPE, (20, 8, 16_000), (10, 16, 16_000)]
ILRMA_SETTINGS = [(10, 2, 4096, 2), (10, 2, 8192, 30), (120, 2, 2048, 2), (30, 4, 2048, 4), (15, 8, 2048, 2)]
"""The duration in seconds, the channel count, the FFT size at 16 kHz and the basis count."""
BANDWIDTH_VALUE_COUNT = 100_000_000
"""The size of the float32 array that measures memory bandwidth. It exceeds every cache."""


def simulate_scene(
    seconds: int, channel_count: int, rate: int, source_count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mixture of noise bursts through random decaying impulse responses, and the images at microphone 1."""
    rng, source_count, tap_count = np.random.default_rng(0), source_count or channel_count, rate // 10
    dry = rng.normal(size=(source_count, seconds * rate))
    dry *= (rng.random((source_count, seconds * 10)) ** 3).repeat(tap_count, 1)
    decay = np.exp(-8 * np.arange(tap_count) / tap_count)
    responses = rng.normal(size=(source_count, channel_count, tap_count)) * decay
    images = fftconvolve(dry[:, None], responses, axes=2)[:, :, : seconds * rate]
    images *= 0.7 / np.abs(images.sum(axis=0)).max()
    return images.sum(axis=0).T + 1e-4 * rng.normal(size=(seconds * rate, channel_count)), images[:, 0].T


def measure_iteration_seconds(run_iterations: Callable[[int], object]) -> float:
    """Return the marginal time of an iteration, from a short and a much longer run, so that the setup time cancels."""
    base_seconds, extra_iterations = measure_seconds(partial(run_iterations, 1), 3), 2
    while measure_seconds(partial(run_iterations, 1 + extra_iterations)) < max(2 * base_seconds, base_seconds + 0.3):
        extra_iterations *= 2
    return (measure_seconds(partial(run_iterations, 1 + extra_iterations), 3) - base_seconds) / extra_iterations


def measure_own_iteration(method: str, audio: np.ndarray, rate: int) -> float:
    options = {"method": method, "plain": True}
    if "bases" in METHODS[method].defaults:
        options["bases"] = BASIS_COUNT
    if method == "infomax":
        options["density"] = "laplace"  # the peer's density
    # Once they have converged, the steps of instantaneous ICA would cost nothing.
    with patch.object(InstantaneousSolver, "step", lambda solver: solver.update_demixing()):
        return measure_iteration_seconds(
            lambda iteration_count: bsscli.separate(audio, rate, iterations=iteration_count, **options)
        )


def compare_iteration_with_peer(method: str, shape: Shape) -> str:
    """Format the milliseconds per iteration and the speedup over the peer. The peer of ADMM-ILRMA is plain ILRMA."""
    audio, rate, peer = simulate_scene(*shape)[0], shape[2], PEERS[method.removeprefix("admm-")]
    own_seconds = measure_own_iteration(method, audio, rate)
    if method == "mnmf" and shape == LARGE_SHAPE:
        return f"{own_seconds * 1e3:.1f} | not run"
    peer_seconds = measure_iteration_seconds(partial(peer.run_solver, peer.prepare_input(audio, rate)))
    return f"{own_seconds * 1e3:.{2 if own_seconds < 1e-2 else 1}f} | {peer_seconds / own_seconds:.1f}"


def measure_separation(method: str, path: Path, *flags: object) -> tuple[float, float]:
    return measure_bss_command("separate", path, "-m", method, "-o", path.with_suffix(""), "--quiet", *flags)


def compare_separation_with_peer(method: str, path: Path, own_seconds: float) -> str:
    if method not in PEERS:
        return " | | "
    seconds, megabytes = measure_python(Path(__file__).with_name("peers.py"), method, path)
    return f"{seconds:.1f} | {megabytes:.0f} | {seconds / own_seconds:.1f}"


def report_iterations(method_names: list[str]) -> None:
    for method in method_names or [*PEERS, "admm-ilrma"]:
        library = PEERS[method].library if method in PEERS else "pyroomacoustics' ILRMA"
        columns = [library, *(compare_iteration_with_peer(method, shape) for shape in (SMALL_SHAPE, LARGE_SHAPE))]
        print(f"| `{method}` | {' | '.join(columns)} |", flush=True)


def compare_ilrma_iterations(seconds: int, channel_count: int, fft_size: int, basis_count: int) -> tuple[float, float]:
    """Return the seconds per iteration of ILRMA with the IP update, ours and pyroomacoustics'."""
    audio, rate = simulate_scene(seconds, channel_count, 16_000)[0], 16_000
    options = {"method": "ilrma", "plain": True, "update": "ip", "fft_size": fft_size, "bases": basis_count}
    peer = build_pyroomacoustics_peer("ilrma", 0, n_components=basis_count)
    return (
        measure_iteration_seconds(lambda count: bsscli.separate(audio, rate, iterations=count, **options)),
        measure_iteration_seconds(partial(peer.run_solver, peer.prepare_input(audio, rate, fft_size / rate))),
    )


def report_settings(_: list[str]) -> None:
    ratios = []
    for settings in ILRMA_SETTINGS:
        own_seconds, peer_seconds = compare_ilrma_iterations(*settings)
        ratios.append(peer_seconds / own_seconds)
        label = "{} s, {} channels, window {}, {} bases".format(*settings)
        print(f"| {label} | {own_seconds * 1e3:.1f} | {peer_seconds * 1e3:.0f} | {ratios[-1]:.1f} |", flush=True)
    print(f"| Geometric mean | | | {geometric_mean(ratios):.1f} |")


def report_shapes(method_names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        for method, shape in product(method_names or ["ilrma"], SHAPES):
            sf.write(path := Path(directory, "{}_{}_{}.wav".format(*shape)), simulate_scene(*shape)[0], shape[2])
            seconds, megabytes = measure_separation(method, path, "-n", shape[1])
            columns = ["{} s, {} channels, {} Hz".format(*shape), compare_iteration_with_peer(method, shape)]
            columns += [f"{seconds:.1f} | {megabytes:.0f}", compare_separation_with_peer(method, path, seconds)]
            print(f"| `{method}` | {' | '.join(columns)} |", flush=True)


def report_memory(_: list[str]) -> None:
    """Print the time and peak memory of fastmnmf on 12 channels."""
    with tempfile.TemporaryDirectory() as directory:
        sf.write(path := Path(directory, "twelve.wav"), simulate_scene(24, 12, 16_000, source_count=3)[0], 16_000)
        for flags in ([], ["--sources", 3, "--plain", "--iterations", 3], ["--sources", 12]):
            seconds, megabytes = measure_separation("fastmnmf", path, *flags)
            print("fastmnmf, 24 s of 12 channels,", *flags, f"{seconds:.1f} s, {megabytes:.0f} MB")


def report_hardware_limits(_: list[str]) -> None:
    """Print the throughput of one core, and the resulting lower bounds on the time of a two-channel ILRMA iteration."""
    square, in_cache, out_of_cache = (
        np.ones(shape, np.float32) for shape in [(1500, 1500), 100_000, BANDWIDTH_VALUE_COUNT]
    )
    with threadpool_limits(1):
        flops = 2 * 1500**3 / measure_seconds(lambda: square @ square, 3)
        bandwidth = out_of_cache.nbytes / measure_seconds(lambda: out_of_cache @ out_of_cache, 3)
    pass_seconds = measure_seconds(partial(np.multiply, in_cache, in_cache, out=in_cache), 200) / in_cache.size
    print(f"one core: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s, {pass_seconds * 1e9:.3f} ns per value")
    audio, rate = simulate_scene(120, 2, 16_000)[0], 16_000
    stft = build_stft_for_duration(256, rate)
    value_count = 2 * stft.bin_count * stft.count_frames(len(audio))
    run_iterations = partial(bsscli.separate, audio, rate, method="ilrma", plain=True, bases=BASIS_COUNT, threads=1)
    own_seconds = measure_iteration_seconds(lambda iteration_count: run_iterations(iterations=iteration_count))
    # Per time-frequency bin and source: a power and a covariance of 4 terms each, 3 variances and 4 gradients of
    # BASIS_COUNT terms, and 7 other operations. The 4 outer-product terms serve two sources, and are read twice.
    arithmetic_seconds = (2 * (8 + 7 * BASIS_COUNT) + 7) / flops
    print(f"ns per bin and source: measured {own_seconds / value_count * 1e9:.2f},", end=" ")
    print(f"arithmetic {arithmetic_seconds * 1e9:.2f},", end=" ")
    print(f"memory {16 / bandwidth * 1e9:.2f}, 16 NumPy passes {16 * pass_seconds * 1e9:.2f}")


def report_methods(method_names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        clip = simulate_scene(10, 2, 16_000)[0]
        sf.write(small_path := Path(directory, "small.wav"), clip, 16_000)
        sf.write(large_path := Path(directory, "large.wav"), simulate_scene(20, 4, 48_000, source_count=2)[0], 48_000)
        # The clips are simultaneous sources at an array.
        suitable = [name for name, each in METHODS.items() if not (each.uses_turns or each.needs_close_microphones)]
        for method in method_names or ["auto", *suitable]:
            geometry = {"mic_spacing": 0.05} if method in METHODS and METHODS[method].needs_geometry else {}
            source_count = 1 if method == "five" else 2
            flags = ["-n", source_count, *["--mic-spacing", 0.05] * len(geometry)]
            api_seconds = measure_seconds(
                partial(bsscli.separate, clip, 16_000, method=method, sources=source_count, **geometry), 2
            )
            seconds, megabytes = min(measure_separation(method, small_path, *flags) for _ in range(2))
            columns = [
                f"{api_seconds:.2f} | {seconds:.2f} | {megabytes:.0f}",
                compare_separation_with_peer(method, small_path, seconds),
            ]
            columns.append("{:.1f} | {:.0f}".format(*measure_separation(method, large_path, *flags)))
            print(f"| `{method}` | {' | '.join(columns)} |", flush=True)


def report_commands(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory, (audio, references) = Path(directory_name), simulate_scene(10, 2, 16_000)
        clip, references_directory, output_directory = (
            directory / "clip.wav",
            directory / "clip.refs",
            directory / "out",
        )
        references_directory.mkdir()
        sf.write(clip, audio, 16_000)
        paths = [references_directory / "1.wav", references_directory / "2.wav"]
        for path, source in zip(paths, references.T, strict=True):
            sf.write(path, source, 16_000)
        print("| `python -c pass` | {:.2f} | {:.0f} |".format(*measure_python("-c", "pass")))
        for label, *arguments in [
            ["--help"],
            ["methods"],
            ["separate", clip, "-o", output_directory, "--quiet"],
            ["separate --html", clip, "-o", output_directory, "--quiet"],
            ["evaluate", output_directory / "clip", "-r", references_directory],
            ["compare -m ilrma -m auxiva --seeds 1", clip],
            ["check --update", clip, "--baseline", directory / "baseline.json"],
            ["mix", *paths, "-o", directory / "mixed.wav"],
            ["stream"],
            ["train --steps 20", "--source", "a", paths[0], "--source", "b", paths[1], "-o", directory / "model.npz"],
        ]:
            with clip.open("rb") as stdin:
                seconds, megabytes = measure_bss_command(*label.split(), *arguments, stdin=stdin)
            print(f"| `bss {label}` | {seconds:.2f} | {megabytes:.0f} |")
    for shape in [(10, 2, 16_000), (60, 4, 48_000)]:
        audio, references = simulate_scene(*shape)
        own_seconds = measure_seconds(partial(bsscli.evaluate, audio, references, shape[2]), 2)
        peer_seconds = measure_seconds(partial(fast_bss_eval.bss_eval_sources, references.T, audio.T), 2)
        print(
            "scoring {} s of {} sources at {} Hz:".format(*shape),
            f"{own_seconds:.3f} s, fast_bss_eval {peer_seconds:.3f} s",
        )


def main() -> None:
    benchmarks = {
        "iterations": report_iterations,
        "settings": report_settings,
        "shapes": report_shapes,
        "memory": report_memory,
        "limits": report_hardware_limits,
        "methods": report_methods,
        "commands": report_commands,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("methods", nargs="*", metavar="METHOD", help="default: all")
    args = parser.parse_args()
    benchmarks[args.benchmark](args.methods)


if __name__ == "__main__":
    main()
