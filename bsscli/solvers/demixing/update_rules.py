"""Demixing update rules. Each decreases Σₙ wₙᴴ Uₙ wₙ − 2 log|det W| in every frequency bin.

A rule updates W in place. W has shape (bins, sources, channels), with wₙᴴ in row n, and the weighted covariances U have
shape (bins, sources, channels, channels).

With fewer sources than channels, the input must be whitened. The pseudo-inverse then models a stationary background
that is uncorrelated with the sources, and IP becomes OverIVA (Scheibler and Ono 2019). ISS and ISS2 cannot change the
row space of W.
"""

from collections.abc import Callable

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.linalg import dot, matvec
from bsscli.solvers.demixing.ipa import update_ipa

UpdateRule = Callable[[np.ndarray, np.ndarray], None]


def update_ip(demixing: np.ndarray, covariances: np.ndarray) -> None:
    """Iterative projection (IP): minimize over one source's filter at a time (Ono 2011)."""
    factors = linalg.factorize_ldl(covariances)
    mixing = linalg.invert(demixing)
    for source in range(demixing.shape[1]):
        column = mixing[:, :, source]
        row = linalg.solve_ldl(factors[:, source], column).conj()
        gain = 1 / dot(row, column).real[:, None]
        demixing[:, source] = row * np.sqrt(gain)
        # Sherman-Morrison update, which keeps the remaining columns equal to those of W⁻¹.
        remaining_columns = mixing[:, :, source + 1 :]
        remaining_columns -= column[:, :, None] * (matvec(remaining_columns.swapaxes(1, 2), row) * gain)[:, None, :]


def update_ip2(demixing: np.ndarray, covariances: np.ndarray) -> None:
    """IP2: minimize over two filters jointly (Ono 2012), one pair at a time for more than two sources (Ono 2018)."""
    source_count = demixing.shape[1]
    if source_count == 1:
        update_ip(demixing, covariances)
    elif demixing.shape[2] == 2:
        demixing[:, 0], demixing[:, 1] = (
            vector.conj() for vector in _solve_filter_pair(covariances[:, 0], covariances[:, 1])
        )
    else:
        factors = linalg.factorize_ldl(covariances)
        mixing = linalg.invert(demixing)
        for first in range(0, source_count, 2):
            pair = [first, (first + 1) % source_count]
            columns = np.asfortranarray(mixing[:, :, pair].swapaxes(1, 2))
            # Each new filter lies in the span of Uₙ⁻¹ times the pair's two mixing vectors.
            spans = [linalg.solve_ldl(factors[:, source, None], columns).swapaxes(1, 2) for source in pair]
            # These 2×2 matrices contain Uₙ⁻¹ where the two-source case has Uₙ, which reverses the eigenvalue order.
            first_covariance, second_covariance = (linalg.matmul(columns.conj(), span) for span in spans)
            vectors = _solve_filter_pair(first_covariance, second_covariance, reverse=True)
            for source, span, vector in zip(pair, spans, vectors, strict=True):
                demixing[:, source] = matvec(span, vector).conj()
            if first + 2 < source_count:
                responses = linalg.matmul(np.asfortranarray(demixing[:, pair]), mixing)
                updated_columns = linalg.matmul(columns.swapaxes(1, 2), linalg.invert(responses[:, :, pair]))
                mixing -= linalg.matmul(updated_columns, responses)
                mixing[:, :, pair] = updated_columns


def _solve_filter_pair(first: np.ndarray, second: np.ndarray, reverse: bool = False) -> list[np.ndarray]:
    vectors = linalg.compute_generalized_eigenvectors(first, second).transpose(2, 0, 1)[:: -1 if reverse else 1]
    return [
        vector / np.sqrt(dot(vector.conj(), matvec(covariance, vector)).real)[:, None]
        for vector, covariance in zip(vectors, (first, second), strict=True)
    ]


def update_iss(demixing: np.ndarray, covariances: np.ndarray) -> None:
    """Iterative source steering (ISS): one inverse-free rank-1 update per source (Scheibler and Ono 2020)."""
    for source in range(demixing.shape[1]):
        row = demixing[:, source, None].copy(order="F")
        covariance_products = matvec(covariances, row.conj())
        power = dot(row, covariance_products).real
        steering = dot(demixing, covariance_products) / power
        steering[:, source] = 1 - 1 / np.sqrt(power[:, source])
        demixing -= steering[:, :, None] * row


def update_iss2(demixing: np.ndarray, covariances: np.ndarray) -> None:
    """ISS2: one rank-2 update per pair of sources (Ikeshita and Nakatani 2022). For two sources it equals IP2."""
    source_count = demixing.shape[1]
    if source_count == 1:
        return update_iss(demixing, covariances)
    for first in range(0, source_count, 2):
        pair = [first, (first + 1) % source_count]
        rows = np.asfortranarray(demixing[:, pair])[:, None]
        covariance_products = linalg.matmul(covariances, linalg.conjugate_transpose(rows))
        pair_covariances = linalg.matmul(rows, covariance_products)
        correlations = linalg.matmul(demixing[:, :, None], covariance_products)
        demixing -= linalg.matmul(linalg.matmul(correlations, linalg.invert(pair_covariances)), rows)[:, :, 0]
        vectors = _solve_filter_pair(pair_covariances[:, pair[0]], pair_covariances[:, pair[1]])
        for source, vector in zip(pair, vectors, strict=True):
            demixing[:, source] = matvec(rows[:, 0].swapaxes(1, 2), vector.conj())


def update_five(demixing: np.ndarray, covariances: np.ndarray) -> None:
    """FIVE: the global minimum for one source and whitened input (Scheibler and Ono 2020)."""
    eigenvalues, eigenvectors = linalg.eigh(covariances)
    demixing[:] = eigenvectors[..., 0].conj() / np.sqrt(eigenvalues[..., :1])


UPDATE_RULES: dict[str, UpdateRule] = {
    "ip": update_ip,
    "ip2": update_ip2,
    "iss": update_iss,
    "iss2": update_iss2,
    "ipa": update_ipa,
}
