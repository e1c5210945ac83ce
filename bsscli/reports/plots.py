"""Spectrograms and charts for report.html, as data URIs."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave

from bsscli.dsp.recording import Recording
from bsscli.dsp.stft import Stft
from bsscli.io.output_directory import Report

_SPECTROGRAM_COLUMN_COUNT = 1000
_WINDOW_SECONDS = 0.032
_DYNAMIC_RANGE_DB = 70
_MIN_COST_POINT_COUNT = 3
"""Two points show only that the cost fell."""
_CHART_STYLE: dict[Any, str] = dict.fromkeys(
    ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), "#7d8490"
)
_SOURCE_COLORS = (
    *("#2b83e2", "#e5791b", "#1fa471", "#c957b5", "#8a6fe8", "#e25563", "#18a3bd", "#a3921a"),
    *("#a9714b", "#69a82c", "#e670a0", "#5f7fb0", "#c99400", "#4d948a", "#a678b5", "#c9552a"),
)
"""These and the color of _CHART_STYLE are legible on both a light and a dark page."""


@dataclass(frozen=True)
class Chart:
    title: str
    data_uri: str
    needs_legend: bool = False
    """The page draws the legend, because Matplotlib's fonts and markup cannot show every source name."""


def get_source_color(source_index: int) -> str:
    return _SOURCE_COLORS[source_index % len(_SOURCE_COLORS)]


def get_max_frequency(rate: int) -> float:
    """Return a spectrogram's upper limit in Hz. Higher bands would compress those that distinguish the sources."""
    return min(rate / 2, 8000)


def render_spectrograms(recordings: Sequence[Recording], rate: int) -> list[str]:
    """Render the first channel of each recording, all with the color scale of the first recording."""
    spectrograms_db = [_compute_spectrogram_db(recording, rate) for recording in recordings]
    max_db = np.percentile(spectrograms_db[0], 99.9)
    data_uris = []
    for spectrogram_db in spectrograms_db:
        buffer = io.BytesIO()
        imsave(
            buffer,
            spectrogram_db,
            max_db - _DYNAMIC_RANGE_DB,
            max_db,
            "magma",
            "jpeg",
            "lower",
            pil_kwargs={"quality": 70},
        )
        data_uris.append(_encode_data_uri(buffer, "jpeg"))
    return data_uris


def _compute_spectrogram_db(recording: Recording, rate: int) -> np.ndarray:
    """Return magnitudes in dB, shape (bins, columns). One frame is read per column, whatever the duration."""
    window_samples = round(_WINDOW_SECONDS * rate)
    starts = np.linspace(0, recording.shape[0] - window_samples, _SPECTROGRAM_COLUMN_COUNT).astype(int)
    stft = Stft(window_samples, window_samples)
    spectra = stft.analyze_frames(np.stack([recording[start : start + window_samples][:, 0] for start in starts]))
    visible_bins = stft.compute_frequencies(rate) <= get_max_frequency(rate)
    return 20 * np.log10(np.abs(spectra[:, visible_bins]).T + 1e-30)


def render_charts(report: Report, source_titles: Sequence[str]) -> list[Chart]:
    """Render a chart for each of SDR over time, directions, directivity and cost that `report` contains."""
    sources = dict(enumerate(report["sources"]))
    timelines = {index: source["sdr_over_time"] for index, source in sources.items() if "sdr_over_time" in source}
    directions = {
        index: degrees for index, source in sources.items() if (degrees := source.get("direction_degrees")) is not None
    }
    charts = []
    with rc_context(_CHART_STYLE):
        if timelines:
            charts.append(Chart("SDR over time", _plot_sdr_over_time(timelines), needs_legend=True))
        if directions:
            charts.append(Chart("Directions, off broadside", _plot_directions(directions), needs_legend=True))
        if directivity := report.get("directivity"):
            charts += [
                Chart(f"Directivity of {title}", _plot_directivity(directivity, index))
                for index, title in enumerate(source_titles)
            ]
        if len(report.get("cost", ())) >= _MIN_COST_POINT_COUNT:
            charts.append(Chart("Cost", _plot_cost(report["cost_iterations"], report["cost"])))
    return charts


def _plot_cost(iterations: list[int], cost: list[float | None]) -> str:
    figure, axes = _create_figure(xlabel="Iteration", ylabel="Cost")
    axes.plot(iterations, np.array(cost, float), ".-")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return _encode_figure(figure)


def _plot_sdr_over_time(timelines: dict[int, Report]) -> str:
    figure, axes = _create_figure(xlabel="Minutes", ylabel="SDR, dB")
    for index, timeline in timelines.items():
        sdr = np.array(timeline["sdr"], float)
        minutes = (np.arange(len(sdr)) + 0.5) * timeline["step_seconds"] / 60
        axes.plot(minutes, sdr, ".-", color=get_source_color(index))
    return _encode_figure(figure)


def _plot_directions(degrees: dict[int, float]) -> str:
    figure, axes = _create_figure(projection="polar", theta_offset=np.pi / 2, theta_direction=-1)
    max_degrees = 90 if max(map(abs, degrees.values())) <= 90 else 180
    ticks = np.arange(-max_degrees, min(max_degrees + 1, 180), 30)
    axes.set(xlim=np.radians([-max_degrees, max_degrees]), xticks=np.radians(ticks), ylim=(0, 1.1), yticks=[])
    for index, angle in degrees.items():
        axes.plot(np.radians([angle, angle]), [0, 1], "o-", markevery=[1], color=get_source_color(index))
    return _encode_figure(figure)


def _plot_directivity(directivity: Report, source_index: int) -> str:
    figure, axes = _create_figure(xlabel="Degrees off broadside", ylabel="Frequency, Hz")
    gain_db = np.array(directivity["gain_db"][source_index], float)
    mesh = axes.pcolormesh(directivity["degrees"], directivity["hertz"], gain_db, cmap="magma", vmin=-30, vmax=10)
    figure.colorbar(mesh, label="Gain, dB")
    return _encode_figure(figure)


def _create_figure(**axes_properties: object) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 2.8), dpi=180, layout="constrained")
    axes = figure.add_subplot(**axes_properties)
    for side in {"top", "right"} & axes.spines.keys():
        axes.spines[side].set_visible(False)
    return figure, axes


def _encode_figure(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", transparent=True, metadata={"Software": None})
    return _encode_data_uri(buffer, "png")


def _encode_data_uri(buffer: io.BytesIO, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
