"""Checks that a disk has space for the files that a job writes while it runs."""

import shutil
from pathlib import Path

from bsscli.errors import BssError
from bsscli.io.audio_formats import FLOAT32_WAV, FORMATS
from bsscli.jobs.job import Job
from bsscli.text import escape_unprintable, format_bytes


def require_disk_space(directory: Path, required_bytes: int) -> None:
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise BssError(
            f"The result needs {format_bytes(required_bytes)} but the disk of {escape_unprintable(directory)} "
            f"has {format_bytes(free_bytes)} free. Free some space, or choose another --out."
        )


def count_output_channels(job: Job, input_channel_count: int) -> int:
    if job.saved_filters:
        return job.saved_filters.filters.microphones.shape[1]
    return len(job.options.channels or range(input_channel_count)) if job.options.ref_mic == "all" else 1


def require_staging_space(job: Job, mixture_shape: tuple[int, ...], source_count: int | None = None) -> None:
    """Raise BssError unless the staging directory fits at its peak. Assume two sources until the count is known."""
    options, (sample_count, channel_count) = job.options, mixture_shape
    source_count = source_count or (2 if options.sources == "auto" else options.sources)
    needs_conversion = FORMATS[job.output_format] != FLOAT32_WAV
    file_count = source_count + 1 + needs_conversion  # with the residual, whose level is not known yet
    if job.write_html:  # a mixture per reference microphone; the default can become "own"
        file_count += min(source_count, channel_count) if options.ref_mic in (None, "own") else 1
    file_bytes = sample_count * count_output_channels(job, channel_count) * FLOAT32_WAV.sample_bytes
    require_disk_space(job.output_directory.parent, file_count * file_bytes)
