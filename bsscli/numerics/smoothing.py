"""Moving averages."""

from typing import Literal

import numpy as np

from bsscli.numerics.parallel import map_blocks


def compute_moving_average(
    values: np.ndarray, width: int, axis: int = -1, padding: Literal["constant", "edge"] = "constant"
) -> np.ndarray:
    """Return the centered moving average of odd `width`. `padding` is "constant" for zeros or "edge" for end values."""
    if axis % values.ndim:
        return map_blocks(lambda block: _average_block(block, width, axis, padding), values)
    return _average_block(values, width, axis, padding)


def _average_block(values: np.ndarray, width: int, axis: int, padding: str) -> np.ndarray:
    values = values.swapaxes(0, axis)
    length, margin = len(values), width // 2
    # `empty_like` keeps the memory layout, so every pass is contiguous along any axis.
    sums = np.empty_like(values, shape=(length + 2 * margin, *values.shape[1:]))
    sums[margin : margin + length] = values
    sums[:margin], sums[margin + length :] = (values[:1], values[-1:]) if padding == "edge" and length else (0, 0)
    # Sums over 2, 4, 8, ... entries are faster than a cumulative sum, and lose no precision to cancellation.
    total, offset = sums[:length].copy(order="K"), 1
    for bit in range(1, width.bit_length()):
        sums = sums[: -(2 ** (bit - 1))] + sums[2 ** (bit - 1) :]
        if width >> bit & 1:
            total += sums[offset : offset + length]
            offset += 2**bit
    total /= width
    return total.swapaxes(0, axis)
