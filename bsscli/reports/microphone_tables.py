"""The offsets, drifts and damaged intervals of a report, as rows for report.html."""

from dataclasses import dataclass

from bsscli.dsp.activity import Turn
from bsscli.io.output_directory import Report
from bsscli.text import escape_unprintable

_DESCRIPTION_BY_KIND = {
    "transient": "Bump or clap",
    "dropout": "Dropout",
    "gain": "Gain change of {gain_db:+.1f} dB",
}


@dataclass(frozen=True, order=True)
class DamagedInterval:
    start: float
    """In seconds from the start of the recording."""
    end: float
    """It equals `start` for a gain change, whose interval in the report lasts until the end of the recording."""
    microphone: int
    """The input channel, from 1."""
    description: str

    def to_turn(self) -> Turn:
        return Turn(0, self.start, self.end)


def format_microphone_names(report: Report) -> dict[int, str]:
    """Return a label for each input channel, by its number from 1."""
    return {
        number: f"{number} ({escape_unprintable(name)})" if name else str(number)
        for number, name in enumerate(report["channel_names"], start=1)
    }


def list_damage(report: Report) -> list[DamagedInterval]:
    """Return the damaged intervals of all channels, in order of onset."""
    return sorted(
        DamagedInterval(
            entry["start_seconds"],
            entry["start_seconds" if entry["kind"] == "gain" else "end_seconds"],
            number,
            _DESCRIPTION_BY_KIND[entry["kind"]].format_map(entry),
        )
        for number, channel in enumerate(report["analysis"]["channels"], start=1)
        for entry in channel["damage"]
    )


def build_clock_table(report: Report) -> list[list[str]] | None:
    """Return a heading row and a row per channel, or None if every offset and drift is 0."""
    clocks = [(channel["offset_seconds"], channel["drift_ppm"]) for channel in report["analysis"]["channels"]]
    if set(clocks) == {(0, 0)}:
        return None
    rows = [
        [name, *(["unknown"] * 2 if offset is None else [f"{offset:+z.4f} s", f"{drift:+z.2f} ppm"])]
        for name, (offset, drift) in zip(format_microphone_names(report).values(), clocks, strict=True)
    ]
    return [["Microphone", "Offset", "Drift"], *rows]
