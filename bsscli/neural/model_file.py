"""A trained model and its file format: a NumPy archive of a JSON header and the weights, read without pickle."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bsscli.config import limits
from bsscli.config.archives import ArchiveFormat
from bsscli.config.option_types import IntegerRange
from bsscli.dsp.stft import Stft
from bsscli.neural.network import FFT_SIZES, count_blocks, get_weight_shapes

FORMAT = ArchiveFormat("bss idlma model", 1, "--model", "a model from `bss train`", "train the model again")
BUNDLED_MODEL_PATH = Path(__file__).with_name("speech_background.npz")
_ARCHIVE_KEYS = {
    "input_weight": "enter",
    "band_embedding": "place",
    "expansion_weight": "expand",
    "expansion_bias": "bias",
    "band_mixing_weight": "across",
    "projection_weight": "contract",
    "output_weight": "leave",
    "output_bias": "prior",
}
"""The stored name of each weight, which is part of the file format. A block's weights have the suffix `.<index>`."""
_WEIGHT_NAMES = {key: name for name, key in _ARCHIVE_KEYS.items()}


@dataclass(frozen=True)
class TrainedModel:
    classes: tuple[str, ...]
    rate: int
    stft: Stft
    weights: dict[str, np.ndarray]
    training: dict[str, Any]
    """The hyperparameters, epoch and validation loss of the training run. Inference does not use them."""

    def save(self, path: Path) -> None:
        header = {
            "classes": self.classes,
            "rate": self.rate,
            "fft_size": self.stft.size,
            "hop": self.stft.hop,
            "training": self.training,
        }
        arrays = _rename_weights(self.weights, _ARCHIVE_KEYS)
        with path.open("wb") as file:
            np.savez(file, header=FORMAT.serialize_header(header), **arrays)  # type: ignore[arg-type]


def load_model(path: str | None) -> TrainedModel:
    """Load the model at `path`, or the bundled model if `path` is None."""
    return FORMAT.read(Path(path or BUNDLED_MODEL_PATH), limits.MAX_MODEL_BYTES, _build_validated_model)


def compute_model_sha256(path: str | None) -> str:
    """Return the SHA-256 digest of the file that `load_model` reads."""
    return hashlib.sha256(FORMAT.read_bytes(Path(path or BUNDLED_MODEL_PATH), limits.MAX_MODEL_BYTES)).hexdigest()


def _rename_weights(weights: Mapping[str, np.ndarray], new_names: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Translate each name and keep its block index. Raise KeyError for an unknown name."""
    renamed = {}
    for name, values in weights.items():
        base_name, separator, block_index = name.partition(".")
        renamed[new_names[base_name] + separator + block_index] = values
    return renamed


def _build_validated_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> TrainedModel:
    weights = _rename_weights(arrays, _WEIGHT_NAMES)
    classes, fft_size = tuple(header["classes"]), FFT_SIZES[FFT_SIZES.index(header["fft_size"])]
    expected_shapes = get_weight_shapes(len(classes), fft_size, len(weights["input_weight"]), count_blocks(weights))
    if not (
        2 <= len(classes) <= limits.MAX_SOURCES
        and all(isinstance(name, str) for name in classes)
        and header["hop"] == fft_size // 2
        and {name: values.shape for name, values in weights.items()} == expected_shapes
        and all(values.dtype == np.float32 and np.isfinite(values).all() for values in weights.values())
    ):
        raise ValueError
    rate = int(IntegerRange(limits.MIN_RATE_HZ, limits.MAX_RATE_HZ).parse(header["rate"]))
    return TrainedModel(classes, rate, Stft(fft_size, fft_size // 2), weights, header["training"])
