"""Shared code of the reproductions: scenes, separation with the published settings, scoring, tables and plots.

With BSS_REPRODUCTION_CACHE set to a directory, completed runs are cached there and an interrupted command resumes.
Clear it when the package changes.
"""

import argparse
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from scipy.signal import fftconvolve
from threadpoolctl import threadpool_limits

import bsscli
from benchmarks.measurement import measure_seconds
from benchmarks.quality import compute_mean_sdr_improvement, read_scenes
from bsscli.config.options import Options
from bsscli.dsp.stft import Stft
from bsscli.jobs.impulse_responses import SimulatedRoom
from bsscli.methods import registry
from bsscli.methods.problem import Problem
from bsscli.pipeline.postprocessing.localization import get_microphone_positions
from bsscli.pipeline.separator import StftSeparator
from bsscli.solvers.base import Solver

RATE = 16000
ROOM_SIZE_METERS = (6, 5, 3)
SDR_IMPROVEMENT_LABEL = "SDR improvement, dB"
SPEECH_SETTINGS = {"fft_size": 4096, "hop": 2048, "bases": 2}
MUSIC_SETTINGS = {"fft_size": 8192, "hop": 2048, "bases": 30}
"""The settings of Kitamura and others 2016."""

cache_on_disk = Memory(os.environ.get("BSS_REPRODUCTION_CACHE"), verbose=0).cache


@dataclass(frozen=True)
class Scene:
    mixture: np.ndarray
    """Shape (samples, channels)."""
    references: np.ndarray
    """The source images at the first microphone, shape (samples, sources)."""


def parse_arguments(
    description: str, seed_count: int, *, needs_corpus: bool = True, has_times_flag: bool = False
) -> argparse.Namespace:
    """Parse the command line, and limit the process to one thread."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "corpus", type=Path, nargs=None if needs_corpus else "?", help="directory of <group>/<scene>.wav at 16 kHz"
    )
    parser.add_argument("--starts", type=int, default=seed_count, help="seeds per scene (default: %(default)s)")
    parser.add_argument("--every", type=int, default=1, help="use every Nth scene")
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"), help="output directory of the plots")
    if has_times_flag:
        parser.add_argument("--times", action="store_true", help="measure the times instead; needs an idle machine")
    threadpool_limits(1)
    return parser.parse_args()


def read_recorded_scenes(args: argparse.Namespace, group: str, stride: int = 1) -> list[Scene]:
    loaded = list(read_scenes(args.corpus, args.every * stride, group))
    if {rate for _, _, rate, _ in loaded} != {RATE}:
        raise SystemExit(f"{args.corpus / group} must contain at least one scene, and only scenes at {RATE} Hz.")
    return [Scene(mixture, references) for _, mixture, _, references in loaded]


@cache_on_disk
def simulate_images(scene: Scene, **room: Any) -> np.ndarray:
    """Return the references' images in a simulated room at equal power, shape (sources, samples, microphones)."""
    responses = SimulatedRoom(2, ROOM_SIZE_METERS, **room).compute_impulse_responses(RATE, [])
    images = [
        fftconvolve(source[:, None], response.T, axes=0)
        for source, response in zip(scene.references.T, responses, strict=True)
    ]
    return np.array([0.05 * image[: len(scene.references)] / image.std() for image in images])


def simulate_scene(scene: Scene, **room: Any) -> Scene:
    images = simulate_images(scene, **room)
    return Scene(images.sum(axis=0), images[:, :, 0].T)


def select_options(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options for `method`: `settings` without `bases` or `iterations` if it does not support them."""
    unsupported = {"bases", "iterations"} - registry.get_method(method).defaults.keys()
    start = {"variant": "identity"} if method in ("mnmf", "t-mnmf") else {}  # the paper's initialization
    return {"method": method} | start | {name: value for name, value in settings.items() if name not in unsupported}


def separate_scene(scene: Scene, **options: Any) -> bsscli.Result:
    return bsscli.separate(scene.mixture, RATE, sources=2, plain=True, threads=1, **options)


@cache_on_disk
def measure_sdr_improvement(scene: Scene, **options: Any) -> float:
    return compute_mean_sdr_improvement(separate_scene(scene, reference=scene.references, **options))


def measure_sdr_improvements(group: Sequence[Scene], seed_count: int, **options: Any) -> np.ndarray:
    """Return the SDR improvement in dB for each scene and seed."""
    return np.array(
        [measure_sdr_improvement(scene, seed=seed, **options) for scene in group for seed in range(seed_count)]
    )


def measure_cpu_seconds(scene: Scene, repeat_count: int, **options: Any) -> float:
    """Return the minimum CPU time of `repeat_count` complete separations."""
    return measure_seconds(lambda: separate_scene(scene, **options), repeat_count, time.process_time)


def build_solver(spectra: np.ndarray, stft: Stft, **keywords: Any) -> Solver:
    """Build a method's solver with its published initialization, for `spectra` of shape (bins, channels, frames)."""
    method, channel_count = registry.get_method(keywords["method"]), spectra.shape[1]
    options = registry.apply_method_defaults(Options(sources=2, plain=True, **keywords), method)
    positions = get_microphone_positions(options, channel_count, tuple(range(channel_count)))
    return method.build(method.apply_pca(Problem(spectra, 2, options, stft, RATE, None, positions)))


class SolverRun:
    """One separation, which can be scored between its iterations."""

    def __init__(self, scene: Scene, fft_size: int, hop: int, **options: Any) -> None:
        self.scene, self.stft = scene, Stft(fft_size, hop)
        self.signals = scene.mixture.T / scene.mixture.std()
        self.solver = build_solver(self.stft.compute_stft(self.signals), self.stft, **options)

    def measure_sdr_improvement(self) -> float:
        separator = StftSeparator(self.solver.build_filter(), self.stft, self.stft.bin_count)
        sources = separator.separate(self.signals, [0])[:, 0]
        scores = bsscli.evaluate(sources.T, self.scene.references, RATE, mixture=self.scene.mixture).scores
        return float(np.mean([score.sdr_improvement for score in scores]))

    def measure_convergence_curve(self, iterations: Sequence[int]) -> list[float]:
        """Return the SDR improvement in dB after each of the increasing counts in `iterations`."""
        improvements = []
        for step_count in np.diff(iterations, prepend=0):
            for _ in range(step_count):
                self.solver.step()
            improvements.append(self.measure_sdr_improvement())
        return improvements


def print_table(row_header: str, columns: Iterable[object], rows: Mapping[str, Iterable[object]]) -> None:
    """Print a Markdown table."""
    header = [row_header, *map(str, columns)]
    body = [
        [name, *(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)] for name, row in rows.items()
    ]
    print(*("| " + " | ".join(line) + " |" for line in [header, ["---"] * len(header), *body]), "", sep="\n")


def create_subplots(columns: int, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(3.7 * columns, 7), 3.4 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def draw_lines(axes: Axes, x_values: Sequence[float], lines: Mapping[str, Any], **labels: str) -> None:
    for name, values in lines.items():
        axes.plot(x_values, values, marker=".", label=name)
    axes.set(**{"ylabel": SDR_IMPROVEMENT_LABEL} | labels)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def draw_sweep(axes: Axes, name: str, values: Sequence[float], lines: Mapping[str, Any], title: str = "") -> None:
    """Plot `lines` with the parameter `values` evenly spaced, and print them as a table."""
    print_table(f"{title}: {name}" if title else name, values, lines)
    draw_lines(axes, range(len(values)), lines, xlabel=name, title=title)
    axes.set_xticks(range(len(values)), map(str, values))


def draw_bars(axes: Axes, columns: Sequence[str], rows: Mapping[str, Sequence[float]], title: str = "") -> None:
    """Draw one group of horizontal bars per row."""
    height = 0.8 / len(columns)
    for index, (name, values) in enumerate(zip(columns, np.transpose(list(rows.values())), strict=True)):
        color = "0.6" if name == "published" else f"C{index}"
        axes.barh(np.arange(len(rows)) + index * height, values, height, label=name, color=color)
    axes.set_yticks(np.arange(len(rows)) + 0.4 - height / 2, rows)
    axes.set(xlabel=SDR_IMPROVEMENT_LABEL, title=title, ylim=(len(rows), -1.1))
    axes.legend(fontsize="x-small", ncols=len(columns), loc="upper center", columnspacing=0.8, handlelength=1)


def save_figure(figure: Figure, args: argparse.Namespace, name: str) -> None:
    args.figures.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := args.figures / f"{name}.png", dpi=90)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
