"""Separate a stream of blocks, and write the sources incrementally to a pipe or to WAV files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bsscli.errors import BssError
from bsscli.io.audio_writer import UNKNOWN_LENGTH, write_sources
from bsscli.io.pcm_stream import PcmFormat
from bsscli.pipeline.streaming import StreamingSeparator
from bsscli.text import escape_unprintable


def separate_blocks(separator: StreamingSeparator, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    yield from map(separator.process, blocks)
    yield separator.flush()


def write_to_pipe(blocks: Iterable[np.ndarray], pipe: BinaryIO, pcm_format: PcmFormat, write_header: bool) -> int:
    """Write and flush each block, shape (samples, sources). Return the number of clipped samples."""
    pipe.write(pcm_format.build_wav_header() if write_header else b"")
    total_clipped_count = 0
    for block in blocks:
        data, clipped_count = pcm_format.encode(block)
        pipe.write(data)
        pipe.flush()
        total_clipped_count += clipped_count
    return total_clipped_count


def write_to_files(
    blocks: Iterable[np.ndarray], output_directory: Path, source_count: int, rate: int, overwrite: bool
) -> None:
    """Write one WAV file per source. Partial output is kept on any error, because live input cannot be replayed."""
    paths = [output_directory / f"source_{number}.wav" for number in range(1, source_count + 1)]
    if not overwrite and (existing_paths := [path for path in paths if path.exists()]):
        raise BssError(f"{escape_unprintable(existing_paths[0])} exists; choose another --out, or give --overwrite.")
    output_directory.mkdir(parents=True, exist_ok=True)
    write_sources((block[:, :, None] for block in blocks), paths, (UNKNOWN_LENGTH, 1), rate)
