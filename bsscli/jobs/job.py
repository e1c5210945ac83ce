"""The description of one separation from files to files, and its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bsscli.config.options import Options
from bsscli.evaluation.tracks import Track
from bsscli.io.audio_formats import DEFAULT_FORMAT, FORMATS
from bsscli.io.input_discovery import InputRecording
from bsscli.io.name_template import NameTemplate
from bsscli.io.output_directory import (
    FILTERS_FILENAME,
    MIXTURE_FILENAME,
    PAGE_FILENAME,
    RESIDUAL_STEM,
    TURNS_FILENAME,
    Report,
)
from bsscli.pipeline.preprocessing.synchronization import Alignment
lazy from bsscli.pipeline.fixed_filters import FixedFilters


@dataclass(frozen=True)
class SavedFilters:
    path: Path
    filters: FixedFilters


@dataclass(frozen=True)
class Job:
    input: InputRecording
    output_root: Path
    options: Options
    output_format: str = DEFAULT_FORMAT
    write_html: bool = False
    resume: bool = False
    overwrite: bool = False
    name_template: NameTemplate = field(default_factory=NameTemplate)
    save_filters: bool = False
    saved_filters: SavedFilters | None = None
    """The filters to apply instead of estimating a separator."""

    @property
    def output_directory(self) -> Path:
        return self.output_root / self.input.relative_path

    def format_source_filenames(self, source_names: Sequence[str | None]) -> list[str]:
        stems = self.name_template.format_stems(source_names, self.input.stem)
        return [stem + FORMATS[self.output_format].suffix for stem in stems]

    @property
    def auxiliary_filenames(self) -> list[str]:
        """The files that the result has besides the sources, the residual and the report."""
        page_filenames = [PAGE_FILENAME, MIXTURE_FILENAME] * self.write_html
        return [TURNS_FILENAME, *page_filenames, *[FILTERS_FILENAME] * self.save_filters]

    @property
    def side_file_paths(self) -> list[Path]:
        """The inputs other than audio, which the result must not replace."""
        return [source.path for source in (self.options.rttm, self.saved_filters) if source and source.path]

    @property
    def residual_filename(self) -> str:
        return RESIDUAL_STEM + FORMATS[self.output_format].suffix


@dataclass(frozen=True)
class Mixture:
    """The recording to separate, with the metadata that its outputs inherit."""

    track: Track
    rate: int
    time_reference: int | None
    """The time of the first sample of `track`, in samples since midnight."""
    channel_names: Sequence[str | None]
    alignments: Sequence[Alignment]


@dataclass(frozen=True)
class JobResult:
    job: Job
    status: Literal["done", "skipped", "failed"]
    report: Report
    """The report is empty if the job failed."""
    error: str = ""

    @classmethod
    def from_error(cls, job: Job, message: str) -> JobResult:
        name = job.input.name
        return cls(job, "failed", {}, message if message.startswith(f"{name} ") else f"{name}: {message}")
