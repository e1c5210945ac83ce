"""report.html: an offline page with the turns of a result, and each source before and after the separation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bsscli.config.options import format_flag
from bsscli.dsp.recording import Recording, iterate_blocks
from bsscli.io import audio_writer
from bsscli.io.audio_reader import open_audio_files
from bsscli.io.output_directory import (
    MIXTURE_FILENAME,
    MIXTURE_FILENAME_TEMPLATE,
    PAGE_FILENAME,
    TURNS_FILENAME,
    Report,
)
from bsscli.reports import levels, plots, timeline
from bsscli.reports.html import write_html
from bsscli.reports.json_report import MIN_REPORTED_NOISE_DB, build_score_table, format_findings, format_headline
from bsscli.reports.microphone_tables import build_clock_table, format_microphone_names, list_damage
from bsscli.text import escape_unprintable, format_count

MAX_LISTED_COUNT = 100
"""The page lists at most this many warnings and damaged intervals, so that its size is bounded."""
_RESIDUAL_COLOR = "#a38560"


@dataclass(frozen=True)
class AudioPreview:
    """The plots of an audio file. The page holds them once, however many players use the file."""

    index: int
    filename: str
    frame_energy: np.ndarray
    waveform: list[int]
    spectrogram_uri: str


@dataclass(frozen=True)
class Player:
    title: str
    color: str
    labels: list[str]
    before: AudioPreview
    after: AudioPreview
    metrics: dict[str, str] = field(default_factory=dict)
    turn_columns: list[list[int]] = field(default_factory=list)


def write_page(report: Report, recording: Recording, directory: Path) -> None:
    """Write report.html and each reference microphone's signal to `directory`, which has the sources and the turns."""
    sources, rate = report["sources"], report["audio"]["rate"]
    seconds = report["audio"]["samples"] / rate
    mixture_by_output = _write_mixtures(report, recording, directory)
    previews = _compute_previews(mixture_by_output, directory, rate)
    turns = timeline.read_turns(directory / TURNS_FILENAME, [Path(source["file"]).stem for source in sources])
    damage = list_damage(report)
    has_talkers = report["analysis"]["turn_taking"]
    shows_noise = (noise_db := report["analysis"]["noise_db"]) is None or noise_db > MIN_REPORTED_NOISE_DB

    players = []
    for index, turn_columns in enumerate(timeline.compute_lanes(turns, len(sources), seconds)):
        source = sources[index]
        title = escape_unprintable(source.get("name") or f"{'Talker' if has_talkers else 'Source'} {index + 1}")
        before, after = previews[mixture_by_output[source["file"]]], previews[source["file"]]
        excluded = [interval.to_turn() for interval in damage if interval.microphone in source["microphones"]]
        attenuation = levels.measure_attenuation(
            before.frame_energy, after.frame_energy, index, turns, excluded, seconds
        )
        labels, metrics = _format_labels(source, seconds), _format_metrics(source, attenuation, shows_noise)
        players.append(Player(title, plots.get_source_color(index), labels, before, after, metrics, turn_columns))
    residual = None
    if filename := report["residual"]:
        before, after = players[0].before, previews[filename]
        share = after.frame_energy.sum() / before.frame_energy.sum()
        metrics = {"Share of the microphone's energy": f"{share:.1%}" if share >= 0.001 else "under 0.1%"}
        residual = Player("Residual", _RESIDUAL_COLOR, ["the microphone minus all sources"], before, after, metrics)

    write_html(
        directory / PAGE_FILENAME,
        "report.html",
        name=Path(report["input"]).name,
        findings=format_findings(report),
        seconds=seconds,
        rate=rate,
        has_talkers=has_talkers,
        warnings=report["warnings"],
        players=players,
        residual=residual,
        previews=previews.values(),
        ticks=timeline.compute_ticks(seconds),
        max_frequency=plots.get_max_frequency(rate),
        microphone_names=format_microphone_names(report),
        clocks=build_clock_table(report),
        detects_damage=not (report["options"]["plain"] or report.get("filters_sha256")),
        damage=damage,
        damage_columns=timeline.compute_lanes([interval.to_turn() for interval in damage], 1, seconds)[0],
        scores=_build_named_score_table(report, players) if report["references"] else None,
        charts=plots.render_charts(report, [player.title for player in players]),
        headline=format_headline(report),
        settings={format_flag(name): _format_option(name, value) for name, value in report["options"].items()},
        format_time=timeline.format_time,
        column_count=timeline.COLUMN_COUNT,
        waveform_height=levels.WAVEFORM_HEIGHT,
        max_listed_count=MAX_LISTED_COUNT,
    )


def _write_mixtures(report: Report, recording: Recording, directory: Path) -> dict[str, str]:
    """Write the input at each source's microphones, with the outputs' gain. Return its filename by output filename."""
    microphones_by_output = {source["file"]: tuple(source["microphones"]) for source in report["sources"]}
    all_microphones = list(dict.fromkeys(microphones_by_output.values()))
    first_microphones = all_microphones[0]
    if report["residual"]:
        microphones_by_output[report["residual"]] = first_microphones
    filenames = {row: MIXTURE_FILENAME_TEMPLATE.format(microphone=row[0]) for row in all_microphones}
    filenames[first_microphones] = MIXTURE_FILENAME
    gain, channels = 10 ** (report["output_gain_db"] / 20), np.array(all_microphones) - 1
    audio_writer.write_sources(
        (gain * block[:, channels] for block in iterate_blocks(recording)),
        [directory / filename for filename in filenames.values()],
        (recording.shape[0], len(first_microphones)),
        report["audio"]["rate"],
        report["time_reference"],
    )
    return {output: filenames[microphones] for output, microphones in microphones_by_output.items()}


def _compute_previews(mixture_by_output: dict[str, str], directory: Path, rate: int) -> dict[str, AudioPreview]:
    """Return the preview of each file by filename. An output is drawn on the scale of its mixture."""
    previews: dict[str, AudioPreview] = {}
    for mixture in dict.fromkeys(mixture_by_output.values()):
        filenames = [mixture, *(output for output, other in mixture_by_output.items() if other == mixture)]
        with open_audio_files([directory / filename for filename in filenames]) as files:
            energies = list(map(levels.compute_frame_energy, files))
            spectrogram_uris = plots.render_spectrograms(files, rate)
        for filename, energy, spectrogram_uri in zip(filenames, energies, spectrogram_uris, strict=True):
            waveform = levels.compute_waveform(energy, energies[0])
            previews[filename] = AudioPreview(len(previews), filename, energy, waveform, spectrogram_uri)
    return previews


def _format_labels(source: Report, seconds: float) -> list[str]:
    microphones, active_seconds = source["microphones"], source["active_seconds"]
    labels = [
        f"microphone {microphones[0]}" if len(microphones) == 1 else format_count(len(microphones), "microphone"),
        f"active for {timeline.format_time(active_seconds)} ({active_seconds / seconds:.0%})",
    ]
    if "direction_degrees" in source:
        labels.append(f"from {source['direction_degrees']:z.0f}°")
    return labels


def _format_metrics(source: Report, attenuation: levels.Attenuation, shows_noise: bool) -> dict[str, str]:
    metrics = {}
    for subject, decibels in {
        "Bleed": attenuation.bleed_db,
        "Noise": attenuation.noise_db if shows_noise else None,
    }.items():
        if decibels is not None:
            prefix = "over " if round(decibels) >= levels.MAX_ATTENUATION_DB else ""
            metrics[f"{subject} {'added' if round(decibels) < 0 else 'removed'}"] = f"{prefix}{abs(decibels):.0f} dB"
    if attenuation.overall_db is not None:
        metrics["Energy removed"] = f"{max(0, 1 - 10 ** (-attenuation.overall_db / 10)):.0%}"
    if source["sdr_improvement"] is not None:
        metrics["SDR gain"] = f"{source['sdr_improvement']:.1f} dB"
    return metrics


def _build_named_score_table(report: Report, players: Sequence[Player]) -> list[list[str]]:
    heading, *rows, means = build_score_table(report)
    return [heading, *([player.title, *row[1:]] for player, row in zip(players, rows, strict=True)), means]


def _format_option(name: str, value: Any) -> str:
    return format_count(len(value), "turn") if name == "rttm" else _format_option_value(value)


def _format_option_value(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ("; " if isinstance(value[0], list) else ",").join(map(_format_option_value, value))
    return str(value)
