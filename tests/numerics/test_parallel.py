"""Block partitioning and the thread pool."""

import threading

import numpy as np
import pytest

from bsscli.numerics import parallel


@pytest.mark.parametrize("seed", range(20))
def test_split_into_blocks_partitions_items_and_respects_minimum_size(seed):
    item_count, values_per_item, min_block_size = (
        int(10 ** np.random.default_rng([seed, max_exponent]).uniform(0, max_exponent)) for max_exponent in (4, 6, 2)
    )
    blocks = [
        range(item_count)[block] for block in parallel.split_into_blocks(item_count, values_per_item, min_block_size)
    ]
    assert [item for block in blocks for item in block] == list(range(item_count))
    assert min(map(len, blocks)) >= min(min_block_size, item_count)


def test_map_parallel_is_concurrent_preserves_order_and_propagates_errors():
    barrier = threading.Barrier(2, timeout=30)

    def wait_and_map(item):
        barrier.wait()
        return parallel.map_parallel(lambda factor: factor * item, [1, 2])

    with parallel.use_threads(2):
        assert parallel.map_parallel(wait_and_map, [1, 2, 3, 4]) == [[1, 2], [2, 4], [3, 6], [4, 8]]
        with pytest.raises(ZeroDivisionError):
            parallel.map_parallel(lambda item: 1 / item, [2, 1, 0, 1])


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("row_count", [0, 1, 7, 100])
def test_map_blocks_equals_one_call(row_count, thread_count, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_VALUES", 50)
    rng = np.random.default_rng(0)
    matrices, scales = rng.random((row_count, 3, 5), np.float32), rng.random(row_count)

    def sum_scaled_rows(matrices, scales):
        return matrices.sum(axis=1) * scales[:, None]

    with parallel.use_threads(thread_count):
        result = parallel.map_blocks(sum_scaled_rows, matrices, scales)
    np.testing.assert_array_equal(result, sum_scaled_rows(matrices, scales), strict=True)
