"""The file format of saved filters: a NumPy archive of a JSON header and the arrays, read without pickle."""

import io
import re
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bsscli.config import limits
from bsscli.config.archives import ArchiveFormat
from bsscli.config.options import Options
from bsscli.dsp.stft import IdentityTransform, Stft, Transform
from bsscli.errors import UsageError
from bsscli.pipeline.fixed_filters import FixedFilters
from bsscli.pipeline.result import Layout
from bsscli.text import escape_unprintable

FORMAT = ArchiveFormat("bss filters", 1, "filters", "a file of filters that bss saved", "estimate the filters again")
_MAX_CONTAINER_BYTES = 2**16
"""An upper bound on the ZIP and NumPy headers of a file."""


def serialize_filters(filters: FixedFilters) -> bytes:
    header = {
        "rate": filters.rate,
        "fft_size": filters.stft.size,
        "hop": filters.stft.hop,
        "microphones": (filters.microphones + 1).tolist(),
        "names": filters.names,
        "method": filters.method,
        "ref_mic": filters.ref_mic,
        "layout": filters.layout,
        "warnings": filters.warnings,
    }
    arrays: dict[str, Any] = {"header": FORMAT.serialize_header(header), "coefficients": filters.coefficients}
    if filters.demixing is not None:
        arrays |= {"demixing": filters.demixing, "mixing": filters.mixing}
    if sum(array.nbytes for array in arrays.values()) > limits.MAX_FILTERS_BYTES - _MAX_CONTAINER_BYTES:
        raise UsageError(
            f"The filters exceed the limit of {limits.MAX_FILTERS_BYTES / 1e6:g} MB for a file; "
            "use a shorter window, fewer channels or another --ref-mic."
        )
    np.savez(buffer := io.BytesIO(), **{name: np.asarray(array, order="C") for name, array in arrays.items()})  # type: ignore[arg-type]
    return buffer.getvalue()


def read_filters(path: Path) -> FixedFilters:
    return FORMAT.read(path, limits.MAX_FILTERS_BYTES, _build_validated_filters)


def _build_validated_filters(header: dict[str, Any], arrays: dict[str, Any]) -> FixedFilters:
    coefficients = arrays["coefficients"]
    demixing: Any = arrays.get("demixing")
    mixing: Any = arrays.get("mixing")
    bin_count, source_count, microphone_count, channel_count = coefficients.shape
    is_instantaneous = header["fft_size"] == 1
    try:
        window = {} if is_instantaneous else {"fft_size": header["fft_size"], "hop": header["hop"]}
        options = Options(method=header["method"], sources=source_count, ref_mic=header["ref_mic"], **window)
    except UsageError as error:
        raise ValueError from error
    stft: Transform = IdentityTransform() if is_instantaneous else Stft(options.fft_size or 0, options.hop or 0)
    microphones, rate = np.array(header["microphones"]) - 1, header["rate"]
    matrices = [] if demixing is None and mixing is None else [demixing, mixing.swapaxes(1, 2)]
    is_valid = (
        (is_instantaneous or 2 * stft.hop <= stft.size <= limits.MAX_OVERLAP * stft.hop)
        # Applying the filters expands them to all bins.
        and 1 <= bin_count <= stft.bin_count <= limits.MAX_FILTERS_BYTES // coefficients[0].nbytes
        and coefficients.dtype == (np.float32 if is_instantaneous else np.complex64)
        and all(matrix.shape == (bin_count, source_count, channel_count) for matrix in matrices)
        and all(np.isfinite(array).all() for array in [coefficients, *matrices])
        and microphones.shape == (source_count, microphone_count)
        and microphones.dtype.kind == "i"
        and 0 <= microphones.min() <= microphones.max() < channel_count
        and (microphone_count == 1 or options.ref_mic == "all")
        and header["layout"] in get_args(Layout)
        and type(rate) is int
        and (rate > 0 if header["layout"] == "sensors" else limits.MIN_RATE_HZ <= rate <= limits.MAX_RATE_HZ)
        and re.fullmatch(r"[\w-]{1,80}", options.method)
        and len(header["names"]) == source_count
        and all(isinstance(name, str | None) for name in header["names"])
    )
    if not is_valid:
        raise ValueError
    return FixedFilters(
        rate=rate,
        stft=stft,
        coefficients=coefficients,
        demixing=demixing,
        mixing=mixing,
        microphones=microphones,
        names=tuple(header["names"]),
        method=options.method,
        ref_mic=options.ref_mic,
        layout=header["layout"],
        warnings=tuple(map(escape_unprintable, header["warnings"])),
    )
