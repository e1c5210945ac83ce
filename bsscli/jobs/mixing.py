"""Generate a test mixture and its references from dry source files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import oaconvolve

from bsscli.config import limits
from bsscli.dsp.room_simulation import stack_with_padding
from bsscli.errors import BssError, InputError
from bsscli.io import audio_writer
from bsscli.io.atomic_writes import defer_signals, open_staging_directory
from bsscli.io.audio_formats import AudioFormat
from bsscli.io.audio_reader import AudioFile, open_audio_files
from bsscli.io.input_discovery import get_references_directory, list_audio_files
from bsscli.io.output_directory import is_input_file
from bsscli.jobs.impulse_responses import MixingSystem
from bsscli.text import escape_unprintable, format_bytes


@dataclass(frozen=True)
class MixtureConfig:
    """The processing that follows the convolution: levels, fade-out, sensor noise and output format."""

    equal_power: bool
    fade_out_seconds: float
    snr_db: float | None
    seed: int
    peak: float | None
    write_images: bool
    audio_format: AudioFormat


def write_mixture(
    source_paths: Sequence[Path], mixing_system: MixingSystem, config: MixtureConfig, output_path: Path, overwrite: bool
) -> list[str]:
    """Write the mixture, with the length of the longest source, and its references. Return the warnings."""
    input_paths = [*source_paths, *mixing_system.paths]
    with open_audio_files(input_paths) as files, open_staging_directory(output_path) as staging_directory:
        previous_outputs = _find_replaceable_outputs(output_path, input_paths, overwrite)
        source_files, rate = files[: len(source_paths)], files[0].rate
        impulse_responses = mixing_system.compute_impulse_responses(rate, files[len(source_paths) :])
        audio_writer.require_writable(config.audio_format, rate, len(impulse_responses[0]))
        images = _compute_images(source_files, impulse_responses)
        for file, image in zip(source_files, images, strict=True):
            if (config.equal_power or config.peak) and not image[0].std() > 0:
                raise InputError(
                    f"{file.name} is silent at the first microphone, so its level cannot be set. "
                    "Omit --equal-power and --peak."
                )
        mixture, references = _mix_images(images, rate, config)
        peak = max(np.abs(mixture).max(), np.abs(references).max())
        gain = audio_writer.compute_anti_clipping_gain(peak, config.audio_format)

        references_directory = get_references_directory(output_path)
        audio_by_path = {
            references_directory / f"source_{number}{config.audio_format.suffix}": audio
            for number, audio in enumerate(references, start=1)
        }
        audio_by_path[output_path] = mixture
        for index, audio in enumerate(audio_by_path.values()):
            audio_writer.write_audio(staging_directory / str(index), audio.T, rate, config.audio_format, gain)
        with defer_signals():
            references_directory.mkdir(exist_ok=True)
            for path in previous_outputs:
                path.unlink()
            for index, path in enumerate(audio_by_path):
                (staging_directory / str(index)).replace(path)

    warnings = [warning for file in files for warning in file.warnings]
    warnings += [
        f"{file.name} has {file.shape[1]} channels, which were averaged." for file in source_files if file.shape[1] > 1
    ]
    return warnings + audio_writer.format_gain_warnings(gain)


def _find_replaceable_outputs(output_path: Path, input_paths: Sequence[Path], overwrite: bool) -> list[Path]:
    """Return the previous mixture and references to delete. Raise BssError if one of them must not be deleted."""
    references_directory = get_references_directory(output_path)
    previous_references = list_audio_files(references_directory) if references_directory.is_dir() else []
    previous_outputs = [output_path] * output_path.exists() + previous_references
    for path in previous_outputs:
        name = escape_unprintable(path)
        if is_input_file(path, input_paths):
            raise BssError(f"The mixture would replace its own input, {name}. Choose another --out.")
        if path != output_path and not re.fullmatch(r"source_\d+", path.stem):
            raise BssError(f"{name} would be read as a reference of the mixture. Move it, or choose another --out.")
        if not overwrite:
            raise BssError(f"{name} exists. Choose another --out, or pass --overwrite.")
    return previous_outputs


def _compute_images(source_files: Sequence[AudioFile], impulse_responses: Sequence[np.ndarray]) -> np.ndarray:
    """Convolve each source with its impulse responses. The images have shape (sources, microphones, samples)."""
    sample_count = max(file.shape[0] for file in source_files)
    required_bytes = 3 * 8 * len(source_files) * len(impulse_responses[0]) * sample_count
    if required_bytes > limits.MAX_MEMORY_BYTES:
        raise InputError(
            f"Mixing needs {format_bytes(required_bytes)} of memory, above the limit of "
            f"{format_bytes(limits.MAX_MEMORY_BYTES)}. Use shorter sources or fewer microphones."
        )
    signals = stack_with_padding([file.read_all().mean(axis=1) for file in source_files])
    pairs = zip(signals, impulse_responses, strict=True)
    return np.stack([oaconvolve(signal[None], response, axes=1)[:, :sample_count] for signal, response in pairs])


def _mix_images(images: np.ndarray, rate: int, config: MixtureConfig) -> tuple[np.ndarray, np.ndarray]:
    """Scale `images` in place, sum them, and add the noise.

    Return the mixture, shape (microphones, samples), and the references, shape (sources, microphones or 1, samples).
    """
    if config.equal_power:
        levels = images[:, :1].std(axis=-1, keepdims=True)
        images *= levels.mean() / levels
    if config.fade_out_seconds:
        images *= np.minimum(np.arange(images.shape[-1])[::-1] / (config.fade_out_seconds * rate), 1)
    mixture = images.sum(axis=0)
    if config.snr_db is not None:
        noise_level = mixture[0].std() * 10 ** (-config.snr_db / 20)
        mixture += np.random.default_rng(config.seed).normal(scale=noise_level, size=mixture.shape)
    mixture_peak = np.abs(mixture).max()
    gain = config.peak / mixture_peak if config.peak and mixture_peak else 1
    return gain * mixture, gain * (images if config.write_images else images[:, :1])
