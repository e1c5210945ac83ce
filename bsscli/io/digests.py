"""SHA-256 digests of decoded audio."""

import hashlib
from collections.abc import Sequence

from bsscli.dsp.recording import Recording, StackedRecording, iterate_blocks
from bsscli.io.audio_reader import AudioFile
from bsscli.progress import ProgressCallback


def compute_audio_sha256(recording: Recording, rate: int, progress: ProgressCallback) -> str:
    """Hash the decoded samples, so that the digest is independent of filename, tags and lossless conversion."""
    digest = hashlib.sha256(f"{rate} {recording.shape[1]}".encode())
    hashed_samples = 0
    for block in iterate_blocks(recording):
        digest.update(block.astype("<f4", copy=False).data)
        hashed_samples += len(block)
        progress("reading", hashed_samples, recording.shape[0])
    return digest.hexdigest()


def compute_merged_audio_sha256(files: Sequence[AudioFile], progress: ProgressCallback) -> str:
    """Hash the files of one recording. Those of one rate and length hash like a single file with all their channels."""
    if len({(file.rate, file.shape[0]) for file in files}) == 1:
        return compute_audio_sha256(StackedRecording(files), files[0].rate, progress)
    digests = (compute_audio_sha256(file, file.rate, progress) for file in files)
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()
