"""Block partitioning and thread parallelism. Blocks are independent of the thread count, so results are too."""

import math
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from bsscli.numerics.cgroups import read_core_limit

BLOCK_VALUES = 300_000
"""Array elements per block: few enough to fit in the CPU cache, and enough that threads rarely wait for the GIL."""
MAX_PARTIAL_SUMS = 16

_active_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("active_pool", default=None)
"""The thread pool and its number of workers, not counting the calling thread."""
_get_threadpool_controller = cache(ThreadpoolController)


def count_usable_cores() -> int:
    """Return the number of cores in the affinity mask, or the cgroup CPU quota, rounded up, if that is lower."""
    return math.ceil(min(os.process_cpu_count() or 1, read_core_limit()))


@contextmanager
def use_threads(thread_count: int | None) -> Iterator[None]:
    """Run `map_parallel` on `thread_count` threads. Limit BLAS to one, since its threads would reorder summations."""
    thread_count = thread_count or count_usable_cores()
    with _get_threadpool_controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(thread_count) as pool:
        token = _active_pool.set((pool, thread_count - 1))
        try:
            yield
        finally:
            _active_pool.reset(token)


def split_into_blocks(item_count: int, values_per_item: int, min_block_size: int = 1) -> list[slice]:
    """Split `item_count` items into one block, or an even number of near-equal blocks so that two threads balance.

    No split produces a block of fewer than `min_block_size` items.
    """
    target_block_count = item_count * values_per_item / BLOCK_VALUES
    pair_count = min(max(1, round(target_block_count / 2)), item_count // (2 * min_block_size))
    block_count = 2 * pair_count if pair_count and target_block_count >= 0.3 else 1
    return [
        slice(item_count * index // block_count, item_count * (index + 1) // block_count)
        for index in range(block_count)
    ]


def map_parallel[Item, Value](function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Apply `function` to `items` in parallel, preserving their order. A nested call runs on the calling thread."""
    active_pool = _active_pool.get()
    if active_pool is None or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = list(enumerate(items))[::-1]

    def process_pending() -> None:
        while True:
            try:
                index, item = pending.pop()
            except IndexError:
                return
            results[index] = function(item)

    pool, worker_count = active_pool
    futures = [pool.submit(process_pending) for _ in range(min(worker_count, len(items) - 1))]
    token = _active_pool.set(None)
    try:
        process_pending()
    finally:
        pending.clear()
        _active_pool.reset(token)
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def map_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray, cost_per_value: int = 1) -> np.ndarray:
    """Return `function(*arrays)`, computed in parallel blocks along the first axis, whose entries must be independent.

    The temporary arrays of a block stay in the CPU cache. A higher `cost_per_value` gives smaller blocks.
    """
    item_count = len(arrays[0])
    blocks = split_into_blocks(item_count, cost_per_value * max(math.prod(array.shape[1:]) for array in arrays))
    if len(blocks) == 1:
        return function(*arrays)
    result, lock = None, threading.Lock()

    def store_block(block: slice) -> np.ndarray:
        nonlocal result
        values = function(*(array[block] for array in arrays))
        with lock:
            result = np.empty((item_count, *values.shape[1:]), values.dtype) if result is None else result
        result[block] = values
        return result

    return map_parallel(store_block, blocks)[0]


def sum_parallel[Item](function: Callable[[Item], ArrayLike], items: Sequence[Item]) -> np.ndarray:
    """Sum `function` over `items` in a deterministic order, without holding all terms in memory at once."""

    def sum_group(group: Sequence[Item]) -> np.ndarray:
        total = np.array(function(group[0]))
        for item in group[1:]:
            total += np.asarray(function(item))
        return total

    groups = [items[offset::MAX_PARTIAL_SUMS] for offset in range(min(MAX_PARTIAL_SUMS, len(items)))]
    return reduce(operator.iadd, map_parallel(sum_group, groups))
