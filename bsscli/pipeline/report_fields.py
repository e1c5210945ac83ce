"""The keys of `Result.details` and `Result.source_details`, which are also part of the format of report.json."""

from collections.abc import Iterable, Sequence
from typing import Any

from bsscli.dsp.activity import Turn
from bsscli.pipeline.preprocessing.synchronization import Alignment
from bsscli.pipeline.result import SeparationResult, SourceDescription


def build_details(result: SeparationResult, alignments: Sequence[Alignment]) -> dict[str, Any]:
    """Return the JSON-serializable diagnostics of the run, without those that do not apply to it."""
    diagnostics, solver = result.diagnostics, result.diagnostics.solver
    windows = [{"fft_size": size, "blind_score": round(score, 2)} for size, score in diagnostics.window_scores.items()]
    return _omit_none(
        {
            "analysis": _build_analysis(result) | {"channels": _build_channels(result, alignments)},
            "windows": windows or None,
            "cost": list(diagnostics.costs.values()),
            "cost_iterations": list(diagnostics.costs),
            "target_degrees": solver.target_degrees,
            "beamformed_share": None if solver.beamformed_fractions is None else list(solver.beamformed_fractions),
            "residuals": None if solver.residuals is None else dict(solver.residuals),
            "blind_score": diagnostics.blind_score,
            "confidence": diagnostics.confidence,
            "sources_estimated": result.analysis.is_source_count_estimated,
            "scene_starts": [round(segment.start / result.rate, 2) for segment in result.analysis.segments],
            "directivity": _build_directivity(result),
            "left_out": round(result.residual_fraction, 6),
        }
    )


def build_source_details(result: SeparationResult) -> list[dict[str, Any]]:
    """Return the JSON-serializable diagnostics of each source."""
    return [
        _build_source_fields(source, [turn for turn in result.turns if turn.source == index])
        for index, source in enumerate(result.sources)
    ]


def _build_analysis(result: SeparationResult) -> dict[str, Any]:
    analysis, background = result.analysis, result.analysis.background
    # Between sources that sound at once, the quietest frames are rarely pauses.
    has_noise_level = background and (analysis.turn_taking or background.is_strong_noise)
    return {
        "channel_count": result.channel_count,
        "source_count": analysis.source_count,
        "count_origin": "estimated" if analysis.is_source_count_estimated else "given",
        "estimated_count": analysis.estimated_count,
        "layout": result.layout,
        "turn_taking": analysis.turn_taking is not None,
        "noise_db": round(background.noise_db, 1) if background and has_noise_level else None,
    }


def _build_channels(result: SeparationResult, alignments: Sequence[Alignment]) -> list[dict[str, Any]]:
    """Return an entry for each input channel. Its offset and drift are None if they could not be measured."""
    return [
        {
            "offset_seconds": round(alignment.offset_seconds, 6) if alignment.shares_sound else None,
            "drift_ppm": round(alignment.drift_ppm, 3) if alignment.shares_sound else None,
            "damage": _build_damage(result, channel),
        }
        for channel, alignment in enumerate(each for each in alignments for _ in range(each.channel_count))
    ]


def _build_damage(result: SeparationResult, channel: int) -> list[dict[str, Any]]:
    return [
        {
            "kind": each.kind,
            "start_seconds": round(each.start / result.rate, 2),
            "end_seconds": round(each.stop / result.rate, 2),
        }
        | ({"gain_db": round(each.gain_db, 1)} if each.kind == "gain" else {})
        for each in result.damage
        if each.channel == channel
    ]


def _compute_active_seconds(turns: Iterable[Turn]) -> float:
    """Return the duration of the union of `turns`, which are in order of onset and may overlap."""
    seconds = covered_until = 0.0
    for turn in turns:
        seconds += max(0, turn.end - max(turn.start, covered_until))
        covered_until = max(covered_until, turn.end)
    return round(seconds, 3)


def _build_source_fields(source: SourceDescription, turns: Iterable[Turn]) -> dict[str, Any]:
    degrees, delays_ms = source.location.direction_degrees, source.location.delays_ms
    return _omit_none(
        {
            "name": source.name,
            "active_seconds": _compute_active_seconds(turns),
            "direction_degrees": None if degrees is None else round(degrees, 1),
            "delays_ms": None if delays_ms is None else list(delays_ms),
        }
    )


def _build_directivity(result: SeparationResult) -> dict[str, Any] | None:
    patterns = [source.location.directivity for source in result.sources if source.location.directivity]
    if not patterns:
        return None
    return {
        "degrees": patterns[0].degrees.round(1).tolist(),
        "hertz": patterns[0].frequencies.round().tolist(),
        "gain_db": [pattern.gain_db.round().astype(int).tolist() for pattern in patterns],
    }


def _omit_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
