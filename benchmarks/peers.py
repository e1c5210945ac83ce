"""The fastest third-party implementation (peer) of each method. As a script, separate FILE with that peer alone.

python benchmarks/peers.py METHOD FILE [SOURCE_COUNT]

Only auxiva takes a source count. Below the channel count, it is OverIVA.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import soundfile as sf
from scipy.signal import istft, stft

BASIS_COUNT = 2
WINDOW_SECONDS = 0.256


@dataclass(frozen=True)
class Peer:
    library: str
    run_solver: Callable[[np.ndarray, int], np.ndarray]
    """Takes the input and an iteration count. It imports its library, so that a timed script imports no other peer."""
    axes: tuple[int, ...]
    """The peer's axis order, as a permutation of (channels, bins, frames) or of (channels, samples)."""
    iteration_count: int = 100
    """The iteration count of a complete separation."""

    def prepare_input(self, audio: np.ndarray, rate: int, window_seconds: float = WINDOW_SECONDS) -> np.ndarray:
        data = audio.T if len(self.axes) == 2 else stft(audio.T, **_get_stft_options(rate, window_seconds))[2]
        return np.ascontiguousarray(data.transpose(self.axes))

    def separate(self, audio: np.ndarray, rate: int) -> np.ndarray:
        outputs = self.run_solver(self.prepare_input(audio, rate), self.iteration_count)
        outputs = outputs.transpose(np.argsort(self.axes))
        return outputs if len(self.axes) == 2 else istft(outputs, **_get_stft_options(rate))[1]


def _get_stft_options(rate: int, window_seconds: float = WINDOW_SECONDS) -> dict[str, int]:
    fft_size = round(window_seconds * rate)
    return {"nperseg": fft_size, "noverlap": fft_size - fft_size // 4}


def build_ssspy_peer(name: str, iteration_count: int = 100, partitioned: bool = False, **options: object) -> Peer:
    module_name, class_name = name.split(".")

    def run_solver(data: np.ndarray, n_iter: int) -> np.ndarray:
        partition_options = {"n_basis": len(data) * BASIS_COUNT, "partitioning": True} if partitioned else {}
        separator_class = getattr(import_module(f"ssspy.bss.{module_name}"), class_name)
        return separator_class(record_loss=False, **options, **partition_options)(data, n_iter=n_iter)

    return Peer("ssspy", run_solver, (0, 1) if module_name == "ica" else (0, 1, 2), iteration_count)


def build_pyroomacoustics_peer(name: str, iteration_count: int, **options: object) -> Peer:
    def run_solver(data: np.ndarray, n_iter: int) -> np.ndarray:
        return getattr(import_module("pyroomacoustics.bss"), name)(data, n_iter=n_iter, **options)

    return Peer("pyroomacoustics", run_solver, (2, 1, 0), iteration_count)


def run_sklearn_fastica(data: np.ndarray, n_iter: int) -> np.ndarray:
    warnings.filterwarnings("ignore", "FastICA did not converge")  # tol=0 forces exactly `n_iter` iterations
    return import_module("sklearn.decomposition").FastICA(max_iter=n_iter, tol=0, random_state=0).fit_transform(data)


PEERS = {
    "fastica": Peer("scikit-learn", run_sklearn_fastica, (1, 0), 10),
    "infomax": build_ssspy_peer("ica.NaturalGradLaplaceICA"),
    "fdica": build_ssspy_peer("fdica.NaturalGradLaplaceFDICA", permutation_alignment=False),
    "iva": build_ssspy_peer("iva.NaturalGradLaplaceIVA"),
    "auxiva": build_pyroomacoustics_peer("auxiva", 50),
    "ilrma": build_pyroomacoustics_peer("ilrma", 100, n_components=BASIS_COUNT),
    "ilrma-partitioned": build_ssspy_peer("ilrma.GaussILRMA", partitioned=True),
    "t-ilrma": build_ssspy_peer("ilrma.TILRMA", n_basis=BASIS_COUNT, dof=100, domain=1),
    "ggd-ilrma": build_ssspy_peer("ilrma.GGDILRMA", n_basis=BASIS_COUNT, beta=1.95, domain=1),
    "mnmf": build_ssspy_peer("mnmf.GaussMNMF", partitioned=True),
    "fastmnmf": build_pyroomacoustics_peer("fastmnmf2", 50, n_components=BASIS_COUNT),
}

if __name__ == "__main__":
    method, path, *source_count = sys.argv[1:]
    peer = build_pyroomacoustics_peer(method, 50, n_src=int(*source_count)) if source_count else PEERS[method]
    audio, rate = sf.read(path)
    for number, source in enumerate(peer.separate(audio, rate), start=1):
        sf.write(f"{path}.{number}.wav", source, rate, "FLOAT")
